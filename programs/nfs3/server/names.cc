// The procedures that find, add, move and remove the names of existing files.
#include <cstdio>

#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

struct Peeked : Opened {
  FileId id;
};

// What is about to lose or change its name, if anything. The caller's rights are left to the change
// itself to check, and nothing of this reaches the client.
Peeked peek(const Request& request, const File& directory, const std::string& name) {
  const Tree& tree = request.volume().tree();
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

void note_unlinked(const Request& request, const File& directory, const std::string& name,
                   Peeked& child) {
  if (child.fd) {
    request.volume().unlinked(directory, name, {std::move(child.fd), child.stat}, child.id);
  }
}

NfsStat unlink(const Request& request, const Where& where, int flags, WccData& wcc) {
  File directory;
  NfsStat status = request.open_parent(where, NfsStat::inval, directory, wcc.after);
  if (failed(status)) {
    return status;
  }
  Peeked victim;
  {
    const Change change(directory, request.volume().fsid(), wcc);
    victim = peek(request, directory, where.name);
    status = request.as_caller(
        [&] { return status_of(::unlinkat(directory.fd(), where.name.c_str(), flags)); });
  }
  if (failed(status)) {
    return status == NfsStat::exist ? NfsStat::notempty : status;
  }
  note_unlinked(request, directory, where.name, victim);
  return directory.node->flush();
}

}  // namespace

void take_back(const Request& request, File& directory, const std::string& name, const File& file,
               WccData& wcc) {
  Peeked made;
  {
    const Change change(directory, request.volume().fsid(), wcc);
    // Other calls may have changed the directory between our two changes.
    wcc.before.reset();
    made = peek(request, directory, name);
    // With the server's own ids, since a sticky directory may not count the file as the caller's.
    if (!made.fd || !same_file(made.stat, file.stat) ||
        ::unlinkat(directory.fd(), name.c_str(), file.node->is_directory() ? AT_REMOVEDIR : 0) !=
            0) {
      return;
    }
  }
  note_unlinked(request, directory, name, made);
  directory.node->flush();
}

NfsStat lookup(const Request& request, const Where& where, LookupResults& results) {
  File directory;
  File file;
  NfsStat status = request.open_parent(where, NfsStat::ok, directory, results.always);
  status = failed(status) ? status : request.find(directory, where.name, file);
  if (failed(status)) {
    return status;
  }
  const Volume& volume = request.volume();
  results.ok = {volume.handle_of(file.node->id()), volume.attributes(file.stat)};
  return NfsStat::ok;
}

NfsStat remove(const Request& request, const Where& where, WccResults& results) {
  return unlink(request, where, 0, results.always);
}

NfsStat rmdir(const Request& request, const Where& where, WccResults& results) {
  return unlink(request, where, AT_REMOVEDIR, results.always);
}

NfsStat rename(const Request& request, const RenameArguments& arguments, RenameResults& results) {
  Volume& volume = request.volume();
  const std::string& old_name = arguments.from.name;
  const std::string& new_name = arguments.to.name;
  RenameChanges& wcc = results.always;
  File from;
  File to;
  NfsStat status = request.open_parent(arguments.from, NfsStat::inval, from, wcc.from.after);
  status =
      failed(status) ? status : request.open_parent(arguments.to, NfsStat::inval, to, wcc.to.after);
  if (failed(status)) {
    return status;
  }

  const bool same = from.node == to.node;
  Peeked moved;
  Peeked replaced;
  {
    // Two directories are always locked in the same order.
    const bool from_first = from.node <= to.node;
    const Change first(from_first ? from : to, volume.fsid(), from_first ? wcc.from : wcc.to);
    std::optional<Change> second;
    if (!same) {
      second.emplace(from_first ? to : from, volume.fsid(), from_first ? wcc.to : wcc.from);
    }
    replaced = peek(request, to, new_name);
    if (volume.uses_index()) {
      moved = peek(request, from, old_name);
    }
    status = request.as_caller([&] {
      return status_of(::renameat(from.fd(), old_name.c_str(), to.fd(), new_name.c_str()));
    });
    if (FileId id; !failed(status) && moved.fd) {
      volume.learn(to, new_name, moved, id);
    }
  }
  if (same) {
    wcc.to = wcc.from;
  }
  if (failed(status)) {
    // XFS says EEXIST for a directory that is not empty.
    return status == NfsStat::exist ? NfsStat::notempty : status;
  }
  // Between two names of one file, a rename does nothing.
  if (!moved.fd || !replaced.fd || !same_file(moved.stat, replaced.stat)) {
    note_unlinked(request, to, new_name, replaced);
    if (moved.fd) {
      volume.renamed(from, old_name, moved);
    }
  }
  status = to.node->flush();
  return failed(status) || same ? status : from.node->flush();
}

NfsStat link(const Request& request, const LinkArguments& arguments, LinkResults& results) {
  Volume& volume = request.volume();
  const std::string& name = arguments.link.name;
  LinkChanges& changes = results.always;
  File file;
  File directory;
  NfsStat status = request.open(arguments.file, file, changes.file);
  status = failed(status) ? status
                          : request.open_parent(arguments.link, NfsStat::exist, directory,
                                                changes.directory.after);
  if (failed(status)) {
    return status;
  }
  {
    const Change change(directory, volume.fsid(), changes.directory);
    status = request.as_caller([&] {
      return status_of(::linkat(AT_FDCWD, ProcPath(file.fd()).c_str(), directory.fd(), name.c_str(),
                                AT_SYMLINK_FOLLOW));
    });
  }
  if (failed(status)) {
    return status;
  }
  if (FileId id; volume.uses_index()) {
    if (Opened linked; !failed(volume.tree().open_child(directory.fd(), name.c_str(), linked))) {
      volume.tree().ids().linked(file.node->id(), file.fd(), linked.fd.get());
      volume.learn(directory, name, linked, id);
    }
  }
  changes.file.reset();
  if (!failed(file.refresh())) {
    changes.file = volume.attributes(file.stat);
  }
  // The link count first: a name must never outlast its file.
  status = S_ISREG(file.stat.stx_mode) ? file.node->flush() : NfsStat::ok;
  status = failed(status) ? status : directory.node->flush();
  // If the other name has gone meanwhile, this one is all that is left of the file.
  if (failed(status) && !failed(file.refresh()) && file.stat.stx_nlink > 1) {
    take_back(request, directory, name, file, changes.directory);
    changes.file.reset();
  }
  return status;
}

}  // namespace rdmarpc::nfs3::serve
