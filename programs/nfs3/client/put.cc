#include <fcntl.h>

#include "programs/nfs3/client/upload.h"

namespace rdmarpc::nfs3 {
namespace {

/// `name` is for a copy that goes into a directory. It is empty if the source has none.
RemotePlace place_for_file(Remote& remote, const std::string& name) {
  std::optional<RemoteFile> directory;
  const std::optional<RemoteFile> old = remote.resolve(remote.mount(), directory);
  RemotePlace place;
  if (old && old->attributes.type == FileType::directory) {
    if (name.empty()) {
      remote.fail("write", "it is a directory; add a name for the copy");
    }
    place = {old->handle, name, remote.lookup(old->handle, name)};
  } else if (!directory || remote.path().ends_with('/') || remote.path().ends_with("/.")) {
    remote.fail("write into", "there is no such directory");
  } else {
    place = {directory->handle, remote.names().back(), old};
  }
  check_replaceable(remote, place);
  return place;
}

}  // namespace

uint64_t put(const std::string& local, const Url& url, const AccessOptions& options,
             const Progress& progress) {
  FileSource source(AT_FDCWD, local, 0, local);
  Remote remote(url, options);
  const RemotePlace place = place_for_file(remote, name_of_copy(local));
  Meter meter(remote, progress, source.size());
  return upload(remote, source, place, source.acls(), {}, meter).second;
}

uint64_t put_stream(int fd, uint32_t mode, const Url& url, const AccessOptions& options,
                    const Progress& progress) {
  StreamSource source(fd);
  Remote remote(url, options);
  const RemotePlace place = place_for_file(remote, "");
  Meter meter(remote, progress, 0);
  return upload(remote, source, place, {fs::Acl::from_mode(mode)}, {}, meter).second;
}

}  // namespace rdmarpc::nfs3
