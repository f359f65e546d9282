// The server chooses every name and link, so nothing here follows a local link: each step goes from
// an open directory by one name.
#include <fcntl.h>

#include <filesystem>

#include "programs/nfs3/client/get.h"
#include "programs/nfs3/client/jobs.h"
#include "programs/nfs3/client/listing.h"
#include "programs/nfs3/client/trees.h"

namespace rdmarpc::nfs3 {
namespace {

/// What the jobs for one source share.
struct TreeGet {
  Jobs& jobs;
  /// The directory that the user named, or the one above the copy.
  Fd top;
  std::string top_path;
  /// The top directory of the copy, which stays open while any job within it runs.
  int copy_fd = -1;
  uint64_t copy_inode = 0;
  /// A place is a path from `top`, through directories that this copy has opened.
  HardLinks<std::string> links{};
};

/// An open local directory. It gets its permissions and times when the last job within it has
/// ended.
struct LocalFolder {
  ~LocalFolder() {
    tree->jobs.attempt([this] { finish(); });
  }

  std::string path_of(const std::string& name) const {
    return joined_path(tree->top_path, joined_path(from_top, name));
  }

  void finish() const {
    if (original) {
      const std::array<timespec, 2> times = times_of(*original);
      struct stat now{};
      const bool is_done =
          ::futimens(fd.get(), times.data()) == 0 && ::fstat(fd.get(), &now) == 0 &&
          (!is_new ||
           ::fchmod(fd.get(), (original->mode & 03000) | (now.st_mode & S_ISGID) |
                                  LocalPermissions(fd.get(), path_of("")).give(acls)) == 0);
      // A directory that was there already may be another user's.
      if (!is_done && is_new) {
        fail_locally("write", path_of(""));
      }
    }
    sync_directory(fd.get(), path_of(""));
  }

  std::shared_ptr<TreeGet> tree;
  std::shared_ptr<const LocalFolder> parent{};
  std::string from_top{};
  Fd fd{};
  bool is_new = false;
  /// The directory that it is a copy of, if any.
  std::optional<Attributes> original{};
  fs::Acls acls{};
  Descent descent{};
};

using SharedLocalFolder = std::shared_ptr<const LocalFolder>;

void get_entry(Remote& remote, const RemoteFile& file, const SharedLocalFolder& folder,
               const std::string& name);

/// Has `make` make a file under a temporary name, and then renames that. Returns false, with errno
/// set, if `make` does.
bool make_by_rename(const LocalFolder& folder, const std::string& name,
                    const std::function<bool(const char*)>& make) {
  const int directory = folder.fd.get();
  check_replaceable_locally(directory, name, folder.path_of(name));
  const std::string temporary = temporary_name();
  if (!make(temporary.c_str())) {
    return false;
  }
  if (::renameat(directory, temporary.c_str(), directory, name.c_str()) != 0) {
    const int error = errno;
    ::unlinkat(directory, temporary.c_str(), 0);
    errno = error;
    fail_locally("write", folder.path_of(name));
  }
  return true;
}

void get_link(Remote& remote, const RemoteFile& file, const LocalFolder& folder,
              const std::string& name) {
  const auto result = remote.call("read", proc::readlink, file.handle);
  const Bytes bytes = result->ok.data.bytes;
  const std::string target(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (target.empty() || target.find('\0') != std::string::npos) {
    remote.fail("read", "the server gives a target that no link can have");
  }
  const auto make = [&](const char* temporary) {
    if (::symlinkat(target.c_str(), folder.fd.get(), temporary) != 0) {
      return false;
    }
    // A failure is ignored, since some file systems do not keep a link's times.
    ::utimensat(folder.fd.get(), temporary, times_of(file.attributes).data(), AT_SYMLINK_NOFOLLOW);
    return true;
  };
  if (!make_by_rename(folder, name, make)) {
    fail_locally("write", folder.path_of(name));
  }
}

void get_regular(Remote& remote, const RemoteFile& listed, const LocalFolder& folder,
                 const std::string& name) {
  TreeGet& tree = *folder.tree;
  const Progress progress = tree.jobs.progress_of_file();
  const auto copy = [&] {
    // The listing may be old by now.
    const RemoteFile file{listed.handle, remote.attributes(listed.handle)};
    Meter meter(remote, progress, file.attributes.size);
    const fs::Acl acl = RemotePermissions(remote, file).read().access;
    Destination destination(folder.fd.get(), name, folder.path_of(name));
    download(remote, file, destination, meter);
    destination.keep(file.attributes, acl);
    destination.finish();
    return joined_path(folder.from_top, name);
  };
  const auto link = [&](const std::string& first) {
    const bool is_linked = make_by_rename(folder, name, [&](const char* temporary) {
      return ::linkat(tree.top.get(), first.c_str(), folder.fd.get(), temporary, 0) == 0;
    });
    progress(is_linked ? listed.attributes.size : 0, 0);
    return is_linked;
  };
  if (listed.attributes.links > 1) {
    tree.links.copy_or_link(key_of(listed.handle), copy, link);
  } else {
    copy();
  }
}

std::shared_ptr<LocalFolder> open_local_folder(const SharedLocalFolder& parent,
                                               const std::string& name) {
  const int above = parent->fd.get();
  const bool is_new = ::mkdirat(above, name.c_str(), 0700) == 0;
  if (!is_new && errno != EEXIST) {
    fail_locally("make", parent->path_of(name));
  }
  Fd fd(::openat(above, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd && errno == ENOTDIR) {
    throw Error(fmt::format("cannot write into {}: it is a file or a symbolic link; move it away",
                            escaped(parent->path_of(name))));
  }
  if (!fd) {
    fail_locally("write into", parent->path_of(name));
  }
  auto folder = std::make_shared<LocalFolder>();
  folder->tree = parent->tree;
  folder->parent = parent;
  folder->from_top = joined_path(parent->from_top, name);
  folder->fd = std::move(fd);
  folder->is_new = is_new;
  return folder;
}

void get_directory(Remote& remote, const RemoteFile& file, const SharedLocalFolder& parent,
                   const std::string& name) {
  TreeGet& tree = *parent->tree;
  const bool is_first = !parent->original;
  const Descent descent{is_first ? nullptr : &parent->descent, key_of(file.handle)};
  if (const char* const obstacle = descent.obstacle(remote.path())) {
    remote.fail("copy", obstacle);
  }
  if (!is_first && file.attributes.fileid == tree.copy_inode &&
      is_own_copy([&] { return ctime_at(tree.copy_fd, "."); },
                  [&] { return ctime_of(remote.attributes(file.handle)); })) {
    remote.fail("copy", "it is the copy itself; choose a place outside the tree");
  }
  std::vector<Listed> entries = read_directory(remote, file.handle);
  fs::Acls acls = RemotePermissions(remote, file).read();
  const std::shared_ptr<LocalFolder> folder = open_local_folder(parent, name);
  folder->original = file.attributes;
  folder->acls = std::move(acls);
  folder->descent = descent;
  if (struct stat own{}; is_first && ::fstat(folder->fd.get(), &own) == 0) {
    tree.copy_fd = folder->fd.get();
    tree.copy_inode = own.st_ino;
  }
  const auto here = std::make_shared<const Remote>(remote);
  for (; !entries.empty(); entries.pop_back()) {
    const std::optional<RemoteFile>& known = entries.back().file;
    tree.jobs.expect(known && known->attributes.type == FileType::regular ? known->attributes.size
                                                                          : 0);
    tree.jobs.add([here, folder, directory = file.handle, entry = std::move(entries.back())] {
      Remote child = here->at(joined_path(here->path(), entry.name));
      get_entry(child, entry.file ? *entry.file : child.find(directory, entry.name), folder,
                entry.name);
    });
  }
}

void get_entry(Remote& remote, const RemoteFile& file, const SharedLocalFolder& folder,
               const std::string& name) {
  switch (file.attributes.type) {
    case FileType::regular:
      return get_regular(remote, file, *folder, name);
    case FileType::directory:
      return get_directory(remote, file, folder, name);
    case FileType::link:
      return get_link(remote, file, *folder, name);
    default:
      remote.fail("copy", "it is a device, a FIFO or a socket; make it anew");
  }
}

SharedLocalFolder open_top(Jobs& jobs, const std::string& path) {
  Fd top(::open(path.empty() ? "." : path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  Fd again(top ? ::fcntl(top.get(), F_DUPFD_CLOEXEC, 0) : -1);
  if (!again) {
    fail_locally("write into", path);
  }
  auto folder = std::make_shared<LocalFolder>();
  folder->tree = std::shared_ptr<TreeGet>(new TreeGet{jobs, std::move(top), path});
  folder->fd = std::move(again);
  return folder;
}

void get_source(Jobs& jobs, Remote& remote, const Mountpoint& mounted, const std::string& local,
                bool recursive) {
  const RemoteFile file = remote.resolve(mounted);
  jobs.expect(file.attributes.type == FileType::regular ? file.attributes.size : 0);
  std::error_code ignored;
  const bool into = std::filesystem::is_directory(local, ignored);
  if (!recursive || (!into && file.attributes.type == FileType::regular)) {
    get_file(remote, file, local, jobs.progress_of_file(), recursive);
  } else if (into) {
    get_entry(remote, file, open_top(jobs, local), name_of_copy(remote.path()));
  } else {
    const std::filesystem::path place = local.substr(0, local.find_last_not_of('/') + 1);
    get_entry(remote, file, open_top(jobs, place.parent_path()), place.filename());
  }
}

}  // namespace

size_t get_all(const Url& server, const std::vector<std::string>& paths, const std::string& local,
               const AccessOptions& options, const BatchOptions& batch) {
  Remote connection(server, options);
  Jobs jobs(batch);
  for (const std::string& path : paths) {
    jobs.attempt([&] {
      connection.set_path(path);
      const Mountpoint mounted = connection.mount();
      jobs.add([&, mounted, remote = connection]() mutable {
        get_source(jobs, remote, mounted, local, batch.recursive);
      });
    });
  }
  return jobs.run();
}

}  // namespace rdmarpc::nfs3
