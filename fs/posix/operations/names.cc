// The operations that find, add, move and remove the names of existing files.
#include <cstdio>

#include "fs/paths.h"
#include "fs/posix/open_files/change_counts.h"
#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

struct Peeked : Opened {
  FileId id;
};

// Opens the file that is about to lose or change its name, if there is one. The change itself
// checks the caller's rights, and this result never reaches the client.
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

Task<Errc> remove(const Operation& operation, FileRef& parent, const std::string& name, int flags) {
  File directory;
  Errc status = co_await operation.open_directory(parent, directory, Use::change);
  if (failed(status)) {
    co_return status;
  }
  Peeked victim;
  {
    AsyncMutex::Lock lock = co_await operation.lock(directory, IfAbandoned::cancel);
    Change change(std::move(lock), directory, parent);
    victim = peek(operation, directory, name);
    status = operation.as_caller(
        [&] { return status_of(::unlinkat(directory.fd(), name.c_str(), flags)); });
    change.mark_unchanged_if(failed(status));
  }
  if (failed(status)) {
    co_return status == Errc::exists ? Errc::not_empty : status;
  }
  note_unlinked(operation, directory, name, victim);
  co_return co_await operation.flush(directory);
}

Task<> remove_new_name(const Operation& operation, File& directory, const std::string& name,
                       const File& file, FileRef& report) {
  Peeked made;
  {
    AsyncMutex::Lock lock = co_await operation.lock(directory, IfAbandoned::go_on);
    const Change change(std::move(lock), directory, report);
    // Other calls may have changed the directory between our two changes.
    report.before.reset();
    made = peek(operation, directory, name);
    // With the server's own ids, since a sticky directory may not count the file as the caller's.
    if (!made.fd || !same_file(made.stat, file.stat) ||
        ::unlinkat(directory.fd(), name.c_str(), file.node->is_directory() ? AT_REMOVEDIR : 0) !=
            0) {
      co_return;
    }
  }
  note_unlinked(operation, directory, name, made);
  co_await operation.flush(directory);
}

Result<Found> lookup_at_once(const Operation& operation, FileRef& parent, const std::string& name) {
  File directory;
  if (name == "." || name == ".." || failed(operation.borrow(parent, directory)) ||
      !directory.node->is_directory() ||
      !(operation.has_servers_ids() || operation.is_known_to_permit(directory, X_OK))) {
    return Errc::try_later;
  }
  File file;
  if (const Errc status = operation.files().borrow_child(directory, name, file); failed(status)) {
    return status;
  }
  return Found{file.node->id(), attributes_of(file.stat)};
}

Task<Result<Found>> lookup(const Operation& operation, FileRef& parent, const std::string& name) {
  File directory;
  File file;
  Errc status = co_await operation.open_directory(parent, directory);
  if (!failed(status)) {
    operation.learn_acl(directory);
    status = operation.find(directory, name, file);
  }
  if (failed(status)) {
    co_return status;
  }
  co_return Found{file.node->id(), attributes_of(file.stat)};
}

Task<Result<Border>> border_at(const Operation& operation, FileRef& parent,
                               const std::string& name) {
  constexpr uint64_t subvolume_root = 256;
  const Tree& tree = operation.files().tree();
  File directory;
  Errc status = co_await operation.open_directory(parent, directory);
  if (failed(status)) {
    co_return status;
  }
  const std::optional<std::string> above =
      tree.is_root(directory.stat) ? std::string() : tree.path_of(directory.fd());
  if (!above) {
    co_return Errc::access_denied;
  }
  Border border{joined_path(joined_path(tree.known_path(), *above), name)};
  Opened child;
  status = tree.open_within_mount(directory.fd(), name.c_str(), child);
  border.is_mount = status == Errc::cross_device;
  if (border.is_mount) {
    co_return border;
  }
  if (failed(status) || same_device(child.stat, tree.root_stat())) {
    co_return failed(status) ? status : Errc::try_later;
  }
  if (FileId id; child.stat.stx_ino == subvolume_root && !failed(tree.ids().identify(child, id))) {
    border.subvolume = subvolume_of(id);
  }
  co_return border;
}

Task<Errc> rename(const Operation& operation, FileRef& old_parent, const std::string& old_name,
                  FileRef& new_parent, const std::string& new_name) {
  OpenFiles& files = operation.files();
  File from;
  File to;
  Errc status = co_await operation.open_directory(old_parent, from, Use::change);
  if (!failed(status)) {
    status = co_await operation.open_directory(new_parent, to, Use::change);
  }
  if (failed(status)) {
    co_return status;
  }

  const bool same = from.node == to.node;
  Peeked moved;
  Peeked replaced;
  {
    // Two directories are always locked in the same order.
    const bool from_first = from.node <= to.node;
    File& earlier = from_first ? from : to;
    File& later = from_first ? to : from;
    AsyncMutex::Lock first_lock = co_await operation.lock(earlier, IfAbandoned::cancel);
    std::optional<Change> second;
    if (!same) {
      AsyncMutex::Lock second_lock = co_await operation.lock(later, IfAbandoned::cancel);
      second.emplace(std::move(second_lock), later, from_first ? new_parent : old_parent);
    }
    Change first(std::move(first_lock), earlier, from_first ? old_parent : new_parent);
    replaced = peek(operation, to, new_name);
    moved = peek(operation, from, old_name);
    status = operation.as_caller([&] {
      return status_of(::renameat(from.fd(), old_name.c_str(), to.fd(), new_name.c_str()));
    });
    if (FileId id; !failed(status) && moved.fd) {
      files.learn(to, new_name, moved, id);
    }
    const bool is_unchanged =
        failed(status) || (moved.fd && replaced.fd && same_file(moved.stat, replaced.stat));
    first.mark_unchanged_if(is_unchanged);
    if (second) {
      second->mark_unchanged_if(is_unchanged);
    }
  }
  if (same) {
    new_parent.before = old_parent.before;
    new_parent.attributes = old_parent.attributes;
  }
  if (failed(status)) {
    // XFS says EEXIST for a directory that is not empty.
    co_return status == Errc::exists ? Errc::not_empty : status;
  }
  // Between two names of one file, a rename does nothing.
  if (!moved.fd || !replaced.fd || !same_file(moved.stat, replaced.stat)) {
    note_unlinked(operation, to, new_name, replaced);
    if (moved.fd) {
      files.renamed(from, old_name, moved);
    }
  }
  // No budget counts these, so they must not stay open while the call waits.
  moved.fd.reset();
  replaced.fd.reset();
  status = co_await operation.flush(to);
  if (!failed(status) && !same) {
    status = co_await operation.flush(from);
  }
  co_return status;
}

Task<Errc> link(const Operation& operation, FileRef& ref, FileRef& parent,
                const std::string& name) {
  OpenFiles& files = operation.files();
  File file;
  File directory;
  Errc status = co_await operation.open(ref, file, Use::change);
  if (!failed(status)) {
    status = co_await operation.open_directory(parent, directory, Use::change);
  }
  if (failed(status)) {
    co_return status;
  }
  {
    AsyncMutex::Lock lock = co_await operation.lock(directory, IfAbandoned::cancel);
    Change change(std::move(lock), directory, parent);
    status = operation.as_caller([&] {
      return status_of(::linkat(AT_FDCWD, ProcPath(file.fd()).c_str(), directory.fd(), name.c_str(),
                                AT_SYMLINK_FOLLOW));
    });
    change.mark_unchanged_if(failed(status));
  }
  if (failed(status)) {
    co_return status;
  }
  if (Opened linked; !failed(files.tree().open_child(directory.fd(), name.c_str(), linked))) {
    FileId id;
    files.tree().ids().linked(file.node->id(), file.fd(), linked.fd.get());
    files.learn(directory, name, linked, id);
  }
  ref.attributes.reset();
  if (!failed(file.refresh())) {
    ref.attributes = attributes_of(file.stat);
    count_change(*ref.attributes);
  }
  // The link count is flushed first, since a name must never outlast its file.
  if (S_ISREG(file.stat.stx_mode)) {
    status = co_await operation.flush(file);
  }
  if (!failed(status)) {
    status = co_await operation.flush(directory);
  }
  // A failed flush removes the new link again, unless it has meanwhile become the only name of the
  // file.
  if (failed(status) && !failed(file.refresh()) && file.stat.stx_nlink > 1) {
    co_await remove_new_name(operation, directory, name, file, parent);
    ref.attributes.reset();
  }
  co_return status;
}

}  // namespace rdmarpc::fs::posix
