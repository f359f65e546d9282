// Making directories, and removing files and trees.
#include "programs/nfs3/client/jobs.h"
#include "programs/nfs3/client/listing.h"
#include "programs/nfs3/client/trees.h"
#include "programs/nfs3/mount_protocol.h"

namespace rdmarpc::nfs3 {
namespace {

template <class Procedure>
void remove_name(Remote& remote, const Procedure& procedure, const Where& where) {
  // The name was there a moment ago, so an earlier try of this call may have removed it.
  const NfsStat status = remote.attempt(procedure, where)->status;
  remote.require("remove", status == NfsStat::noent ? NfsStat::ok : status);
}

/// A directory that is removed when the last job within it has ended.
struct EmptiedFolder {
  EmptiedFolder(Jobs& owner, Remote place, Where name)
      : jobs(owner), remote(std::move(place)), where(std::move(name)) {}

  ~EmptiedFolder() {
    jobs.attempt([this] {
      try {
        remove_name(remote, proc::rmdir, where);
      } catch (const Failure& failure) {
        // What is left in it has been reported.
        if (failure.status() != NfsStat::notempty || !jobs.has_failures()) {
          throw;
        }
      }
    });
  }

  Jobs& jobs;
  Remote remote;
  Where where;
  std::shared_ptr<const EmptiedFolder> parent;
  Descent descent;
  uint64_t fsid = 0;
};

void remove_entry(Jobs& jobs, Remote& remote, const Where& where, const RemoteFile& file,
                  const std::shared_ptr<const EmptiedFolder>& parent) {
  if (file.attributes.type != FileType::directory) {
    remove_name(remote, proc::remove, where);
    return;
  }
  const Descent descent{parent ? &parent->descent : nullptr, key_of(file.handle)};
  if (const char* const obstacle = descent.obstacle(remote.path())) {
    remote.fail("remove", obstacle);
  }
  if (parent && file.attributes.fsid != parent->fsid) {
    remote.fail("remove", "it is another file system; name it to empty that too");
  }
  std::vector<Listed> entries = read_directory(remote, file.handle);
  const auto folder = std::make_shared<EmptiedFolder>(jobs, remote, where);
  folder->parent = parent;
  folder->descent = descent;
  folder->fsid = file.attributes.fsid;
  for (Listed& each : entries) {
    jobs.add([folder, directory = file.handle, entry = std::move(each)] {
      Remote child = folder->remote.at(joined_path(folder->remote.path(), entry.name));
      remove_entry(folder->jobs, child, {directory, entry.name},
                   entry.file ? *entry.file : child.find(directory, entry.name), folder);
    });
  }
}

void remove_named(Jobs& jobs, Remote& remote, bool recursive) {
  // The text of a path does not show where ".." leads after a link.
  if (std::ranges::count(fs::names_in_path(remote.path()), "..") != 0 ||
      name_of_copy(remote.path()) == ".") {
    remote.fail("remove", "its path has '..' or ends in no name; give the file's own");
  }
  std::optional<RemoteFile> parent;
  const std::optional<RemoteFile> file = remote.resolve(remote.mount(), parent);
  remote.require("remove", file ? NfsStat::ok : NfsStat::noent);
  if (!parent) {
    remote.fail("remove", "it is an export; name what is in it");
  }
  const bool is_directory = file->attributes.type == FileType::directory;
  if (is_directory && !recursive) {
    remote.fail("remove", "it is a directory; add -r");
  }
  remote.require("remove",
                 !is_directory && remote.path().ends_with('/') ? NfsStat::notdir : NfsStat::ok);
  jobs.add([&jobs, remote, where = Where{parent->handle, remote.names().back()}, file]() mutable {
    remove_entry(jobs, remote, where, *file, nullptr);
  });
}

void make_named(Remote& remote, uint32_t mode, bool with_parents) {
  const Mountpoint mounted = remote.mount();
  if (with_parents) {
    Handle directory = mounted.root;
    const std::vector<std::string>& names = remote.names();
    for (size_t depth = split_path(mounted.path).size(); depth < names.size(); ++depth) {
      // As with mkdir(1), the owner can always write to and search a parent.
      const uint32_t own_mode = depth + 1 < names.size() ? mode | 0300 : mode;
      directory = remote.need_directory(directory, names[depth], own_mode).first.handle;
    }
    return;
  }
  std::optional<RemoteFile> parent;
  remote.require("make", remote.resolve(mounted, parent) ? NfsStat::exist : NfsStat::ok);
  std::ignore =
      remote.call("make", proc::mkdir, {{parent->handle, remote.names().back()}, {.mode = mode}});
}

}  // namespace

size_t make_directories(const Url& server, const std::vector<std::string>& paths, uint32_t mode,
                        const AccessOptions& options, const BatchOptions& batch) {
  Remote remote(server, options);
  Jobs jobs(batch);
  // In order, since one may be the parent of the next.
  for (const std::string& path : paths) {
    jobs.attempt([&] {
      remote.set_path(path);
      make_named(remote, mode, batch.recursive);
    });
  }
  return jobs.run();
}

size_t remove_all(const Url& server, const std::vector<std::string>& paths,
                  const AccessOptions& options, const BatchOptions& batch) {
  Remote remote(server, options);
  size_t failures = 0;
  // One after another, since one may lie within the next.
  for (const std::string& path : paths) {
    Jobs jobs(batch);
    jobs.attempt([&] {
      remote.set_path(path);
      remove_named(jobs, remote, batch.recursive);
    });
    failures += jobs.run();
  }
  return failures;
}

}  // namespace rdmarpc::nfs3
