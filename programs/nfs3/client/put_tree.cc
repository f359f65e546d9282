// Below the paths that the user names, no link is followed on either side.
#include <dirent.h>
#include <fcntl.h>

#include <ranges>

#include "programs/nfs3/client/jobs.h"
#include "programs/nfs3/client/trees.h"
#include "programs/nfs3/client/upload.h"

namespace rdmarpc::nfs3 {
namespace {

/// What all jobs of one put share.
struct TreePut {
  Jobs& jobs;
  bool recursive = false;
  HardLinks<Handle> links{};
};

/// A directory on the server. It gets its permissions and times when the last job within it has
/// ended.
struct RemoteFolder {
  RemoteFolder(TreePut& owner, Remote place, const Handle& directory)
      : tree(owner), remote(std::move(place)), handle(directory) {}

  ~RemoteFolder() {
    tree.jobs.attempt([this] {
      if (made) {
        last_attributes.mode = special_bits | RemotePermissions(remote, *made).give(acls);
      }
      // A directory that was there already may be another user's.
      if (original) {
        const NfsStat status = remote.attempt(proc::setattr, {handle, last_attributes})->status;
        remote.require("write", made ? status : NfsStat::ok);
      }
    });
  }

  TreePut& tree;
  Remote remote;
  Handle handle;
  std::shared_ptr<const RemoteFolder> parent;
  /// The local directory that it is a copy of, if any.
  Fd original;
  std::string original_path;
  /// These three are set if the put has made the directory.
  std::optional<RemoteFile> made;
  fs::Acls acls;
  uint32_t special_bits = 0;
  NewAttributes last_attributes;
  Descent descent;
  /// The top directory of the copy.
  RemoteFile top;
};

using SharedRemoteFolder = std::shared_ptr<const RemoteFolder>;

/// A local file, and the directory that its copy goes into.
struct Outgoing {
  SharedRemoteFolder folder;
  std::string name;
  std::string name_of_copy;

  bool is_named_by_user() const { return !folder->original; }
  int directory() const { return is_named_by_user() ? AT_FDCWD : folder->original.get(); }
  int open_flags() const { return is_named_by_user() ? 0 : O_NOFOLLOW; }
  std::string path() const { return joined_path(folder->original_path, name); }
};

void add_outgoing(const Outgoing& file);

NewAttributes times_to_keep(const struct stat& original) {
  const auto given = [](timespec time) {
    const auto seconds = static_cast<uint32_t>(std::clamp<int64_t>(time.tv_sec, 0, UINT32_MAX));
    return SetTime{SetTime::How::client_time, {seconds, static_cast<uint32_t>(time.tv_nsec)}};
  };
  return {.atime = given(original.st_atim), .mtime = given(original.st_mtim)};
}

RemotePlace place_in_folder(Remote& remote, const Outgoing& file) {
  const RemoteFolder& folder = *file.folder;
  RemotePlace place{folder.handle, file.name_of_copy};
  place.old = remote.lookup(place.directory, place.name);
  // A link is replaced, and the copy inherits nothing from it.
  if (place.old && place.old->attributes.type == FileType::link && folder.tree.recursive) {
    place.old.reset();
  }
  check_replaceable(remote, place);
  return place;
}

void put_regular(Remote& remote, const Outgoing& file) {
  TreePut& tree = file.folder->tree;
  FileSource source(file.directory(), file.name, file.open_flags(), file.path());
  const struct stat& original = source.status();
  const RemotePlace place = place_in_folder(remote, file);
  const Progress progress = tree.jobs.progress_of_file();
  const auto copy = [&] {
    const NewAttributes times = tree.recursive ? times_to_keep(original) : NewAttributes();
    Meter meter(remote, progress, source.size());
    return upload(remote, source, place, source.acls(), times, meter).first;
  };
  const auto link = [&](const Handle& first) {
    const bool is_linked = upload_link(remote, first, place);
    progress(is_linked ? source.size() : 0, 0);
    return is_linked;
  };
  if (original.st_nlink > 1 && !file.is_named_by_user()) {
    tree.links.copy_or_link(key_of(original), copy, link);
  } else {
    copy();
  }
}

void put_link(Remote& remote, const Outgoing& file, const struct stat& original) {
  std::string target(PATH_MAX, '\0');
  const ssize_t size = ::readlinkat(file.directory(), file.name.c_str(), target.data(), PATH_MAX);
  if (size < 0) {
    fail_locally("read", file.path());
  }
  target.resize(static_cast<size_t>(size));
  upload_symlink(remote, target, place_in_folder(remote, file), times_to_keep(original));
}

std::vector<std::string> local_names_in(int directory, const std::string& path) {
  dirent** entries = nullptr;
  const int count = ::scandirat(directory, ".", &entries, nullptr, ::alphasort);
  if (count < 0) {
    fail_locally("list", path);
  }
  std::vector<std::string> names;
  for (dirent* const entry : std::span(entries, count)) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") {
      names.emplace_back(name);
    }
    std::free(entry);
  }
  std::free(static_cast<void*>(entries));
  return names;
}

void put_directory(Remote& remote, const Outgoing& file, const struct stat& original) {
  const RemoteFolder& parent = *file.folder;
  const bool is_first = file.is_named_by_user();
  const Descent descent{is_first ? nullptr : &parent.descent, key_of(original)};
  const char* obstacle = descent.obstacle(file.path());
  if (!is_first && original.st_ino == parent.top.attributes.fileid &&
      is_own_copy([&] { return ctime_of(remote.attributes(parent.top.handle)); },
                  [&] { return ctime_at(file.directory(), file.name.c_str()); })) {
    obstacle = "it is the copy itself; choose a place outside the tree";
  }
  if (obstacle != nullptr) {
    throw Error(fmt::format("cannot copy {}: {}", escaped(file.path()), obstacle));
  }
  Fd fd(::openat(file.directory(), file.name.c_str(),
                 O_RDONLY | O_DIRECTORY | O_CLOEXEC | file.open_flags()));
  if (!fd) {
    fail_locally("read", file.path());
  }
  std::vector<std::string> names = local_names_in(fd.get(), file.path());
  fs::Acls acls = LocalPermissions(fd.get(), file.path()).read();
  const auto [copy, is_new] =
      file.name_of_copy == "."
          ? std::pair(RemoteFile{parent.handle, remote.attributes(parent.handle)}, false)
          : remote.need_directory(parent.handle, file.name_of_copy, 0700);

  const auto folder = std::make_shared<RemoteFolder>(parent.tree, remote, copy.handle);
  folder->parent = file.folder;
  folder->original = std::move(fd);
  folder->original_path = file.path();
  folder->last_attributes = times_to_keep(original);
  if (is_new) {
    folder->made = copy;
    folder->acls = std::move(acls);
    folder->special_bits = (original.st_mode & 03000) | (copy.attributes.mode & S_ISGID);
  }
  folder->descent = descent;
  folder->top = is_first ? copy : parent.top;
  for (; !names.empty(); names.pop_back()) {
    add_outgoing({folder, names.back(), names.back()});
  }
}

void put_entry(const Outgoing& file) {
  const RemoteFolder& folder = *file.folder;
  Remote remote = folder.remote.at(joined_path(folder.remote.path(), file.name_of_copy));
  struct stat original{};
  if (::fstatat(file.directory(), file.name.c_str(), &original,
                file.is_named_by_user() ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
    fail_locally("read", file.path());
  }
  if (S_ISREG(original.st_mode) || !folder.tree.recursive) {
    put_regular(remote, file);
  } else if (S_ISDIR(original.st_mode)) {
    put_directory(remote, file, original);
  } else if (S_ISLNK(original.st_mode)) {
    put_link(remote, file, original);
  } else {
    throw Error(fmt::format("cannot copy {}: it is a device, a FIFO or a socket; make it anew",
                            escaped(file.path())));
  }
}

void add_outgoing(const Outgoing& file) {
  Jobs& jobs = file.folder->tree.jobs;
  const int flags = file.is_named_by_user() ? 0 : AT_SYMLINK_NOFOLLOW;
  if (struct stat now{};
      ::fstatat(file.directory(), file.name.c_str(), &now, flags) == 0 && S_ISREG(now.st_mode)) {
    jobs.expect(static_cast<uint64_t>(now.st_size));
  }
  jobs.add([file] { put_entry(file); });
}

}  // namespace

size_t put_all(const std::vector<std::string>& locals, const Url& url, const AccessOptions& options,
               const BatchOptions& batch) {
  Remote remote(url, options);
  std::optional<RemoteFile> parent;
  const std::optional<RemoteFile> found = remote.resolve(remote.mount(), parent);
  const bool into = found && found->attributes.type == FileType::directory;
  // Only the copy of a directory can become the directory that the URL names.
  struct stat first{};
  const bool names_directory = url.path.ends_with('/') || url.path.ends_with("/.");
  if (!into &&
      (!parent || locals.size() != 1 ||
       (names_directory && ::stat(locals[0].c_str(), &first) == 0 && !S_ISDIR(first.st_mode)))) {
    remote.fail("write into", "there is no such directory");
  }
  std::string above;
  for (size_t index = 0; index + 1 < remote.names().size(); ++index) {
    above += "/" + remote.names()[index];
  }
  Jobs jobs(batch);
  TreePut tree{jobs, batch.recursive};
  {
    const auto top =
        into ? std::make_shared<RemoteFolder>(tree, remote, found->handle)
             : std::make_shared<RemoteFolder>(tree, remote.at(above + "/"), parent->handle);
    for (const auto& local : std::views::reverse(locals)) {
      add_outgoing({top, local, into ? name_of_copy(local) : remote.names().back()});
    }
  }
  return jobs.run();
}

}  // namespace rdmarpc::nfs3
