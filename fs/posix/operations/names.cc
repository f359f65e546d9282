// The operations that find, add, move and remove the names of existing files.
#include <cstdio>

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

struct Peeked : Opened {
  FileId id;
};

// What is about to lose or change its name, if anything. The caller's rights are left to the change
// itself to check, and nothing of this reaches the client.
Peeked peek(const Operation& operation, const File& directory, const std::string& name) {
  const Tree& tree = operation.files().tree();
  Peeked child;
  if (failed(tree.open_child(directory.fd(), name.c_str(), child)) ||
      failed(tree.ids().identify(child, child.id))) {
    child.fd.reset();
  }
  // Each name of a FUSE file has a link count of its own in the kernel's cache.
  if (FileStat fresh{};
      child.fd && tree.mount().fuse &&
      ::statx(child.fd.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_NLINK, &fresh) == 0) {
    child.stat.stx_nlink = fresh.stx_nlink;
  }
  return child;
}

void note_unlinked(const Operation& operation, const File& directory, const std::string& name,
                   Peeked& child) {
  if (child.fd) {
    operation.files().unlinked(directory, name, {std::move(child.fd), child.stat}, child.id);
  }
}

}  // namespace

Errc remove(const Operation& operation, FileRef& parent, const std::string& name, int flags) {
  File directory;
  Errc status = operation.open_directory(parent, directory);
  if (failed(status)) {
    return status;
  }
  Peeked victim;
  {
    const Change change(directory, parent);
    victim = peek(operation, directory, name);
    status = operation.as_caller(
        [&] { return status_of(::unlinkat(directory.fd(), name.c_str(), flags)); });
  }
  if (failed(status)) {
    return status == Errc::exists ? Errc::not_empty : status;
  }
  note_unlinked(operation, directory, name, victim);
  return directory.node->flush();
}

void take_back(const Operation& operation, File& directory, const std::string& name,
               const File& file, FileRef& report) {
  Peeked made;
  {
    const Change change(directory, report);
    // Other calls may have changed the directory between our two changes.
    report.before.reset();
    made = peek(operation, directory, name);
    // With the server's own ids, since a sticky directory may not count the file as the caller's.
    if (!made.fd || !same_file(made.stat, file.stat) ||
        ::unlinkat(directory.fd(), name.c_str(), file.node->is_directory() ? AT_REMOVEDIR : 0) !=
            0) {
      return;
    }
  }
  note_unlinked(operation, directory, name, made);
  directory.node->flush();
}

Result<Found> lookup(const Operation& operation, FileRef& parent, const std::string& name) {
  File directory;
  File file;
  Errc status = operation.open_directory(parent, directory);
  status = failed(status) ? status : operation.find(directory, name, file);
  if (failed(status)) {
    return status;
  }
  return Found{file.node->id(), attributes_of(file.stat)};
}

Errc rename(const Operation& operation, FileRef& old_parent, const std::string& old_name,
            FileRef& new_parent, const std::string& new_name) {
  OpenFiles& files = operation.files();
  File from;
  File to;
  Errc status = operation.open_directory(old_parent, from);
  status = failed(status) ? status : operation.open_directory(new_parent, to);
  if (failed(status)) {
    return status;
  }

  const bool same = from.node == to.node;
  Peeked moved;
  Peeked replaced;
  {
    // Two directories are always locked in the same order.
    const bool from_first = from.node <= to.node;
    const Change first(from_first ? from : to, from_first ? old_parent : new_parent);
    std::optional<Change> second;
    if (!same) {
      second.emplace(from_first ? to : from, from_first ? new_parent : old_parent);
    }
    replaced = peek(operation, to, new_name);
    if (files.uses_index()) {
      moved = peek(operation, from, old_name);
    }
    status = operation.as_caller([&] {
      return status_of(::renameat(from.fd(), old_name.c_str(), to.fd(), new_name.c_str()));
    });
    if (FileId id; !failed(status) && moved.fd) {
      files.learn(to, new_name, moved, id);
    }
  }
  if (same) {
    new_parent.before = old_parent.before;
    new_parent.attributes = old_parent.attributes;
  }
  if (failed(status)) {
    // XFS says EEXIST for a directory that is not empty.
    return status == Errc::exists ? Errc::not_empty : status;
  }
  // Between two names of one file, a rename does nothing.
  if (!moved.fd || !replaced.fd || !same_file(moved.stat, replaced.stat)) {
    note_unlinked(operation, to, new_name, replaced);
    if (moved.fd) {
      files.renamed(from, old_name, moved);
    }
  }
  status = to.node->flush();
  return failed(status) || same ? status : from.node->flush();
}

Errc link(const Operation& operation, FileRef& ref, FileRef& parent, const std::string& name) {
  OpenFiles& files = operation.files();
  File file;
  File directory;
  Errc status = operation.open(ref, file);
  status = failed(status) ? status : operation.open_directory(parent, directory);
  if (failed(status)) {
    return status;
  }
  {
    const Change change(directory, parent);
    status = operation.as_caller([&] {
      return status_of(::linkat(AT_FDCWD, ProcPath(file.fd()).c_str(), directory.fd(), name.c_str(),
                                AT_SYMLINK_FOLLOW));
    });
  }
  if (failed(status)) {
    return status;
  }
  if (FileId id; files.uses_index()) {
    if (Opened linked; !failed(files.tree().open_child(directory.fd(), name.c_str(), linked))) {
      files.tree().ids().linked(file.node->id(), file.fd(), linked.fd.get());
      files.learn(directory, name, linked, id);
    }
  }
  ref.attributes.reset();
  if (!failed(file.refresh())) {
    ref.attributes = attributes_of(file.stat);
  }
  // The link count first: a name must never outlast its file.
  status = S_ISREG(file.stat.stx_mode) ? file.node->flush() : Errc::ok;
  status = failed(status) ? status : directory.node->flush();
  // If the other name has gone meanwhile, this one is all that is left of the file.
  if (failed(status) && !failed(file.refresh()) && file.stat.stx_nlink > 1) {
    take_back(operation, directory, name, file, parent);
    ref.attributes.reset();
  }
  return status;
}

}  // namespace rdmarpc::fs::posix
