// A small NFSv3 client, for listing, copying and removing whole files and trees.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/address.h"
#include "rdmarpc/client.h"
#include "rdmarpc/session.h"

namespace rdmarpc::nfs3 {

struct AccessOptions {
  /// Without a credential, the process's own ids are sent. A reserved port is taken if it can be.
  ClientOptions client{};
  /// The network paths to the server, in place of the URL's own. Several make a Session.
  std::vector<Path> paths{};
  /// For several paths. The transport options and the credential are those of `client`.
  /// `on_path_change` also hears of each path that is down from the start, on the calling thread.
  SessionOptions session{};
  /// The TCP port of MOUNT. Absent: try the NFS connection itself, and then ask rpcbind. On
  /// rdma://, a server that refuses or disregards the caller is asked over TCP as well.
  std::optional<uint16_t> mount_port{};
  /// READs or WRITEs in flight.
  unsigned depth = 8;
  /// How long one call is tried, through JUKEBOX and lost connections.
  std::chrono::milliseconds timeout{60'000};
};

struct FileInfo {
  std::string name;   ///< Any bytes but '/' and NUL: escape them before printing.
  uint32_t mode = 0;  ///< As st_mode, with the type.
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size = 0;
  int64_t modified = 0;       ///< Seconds since 1970.
  std::string link_target{};  ///< Of a symbolic link.
};

/// Runs on the copying thread: first with 0 bytes done, before any file is made, and also while the
/// copy waits to try something again. It may throw to give the copy up.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

struct BatchOptions {
  /// Whether to take directories with all that is in them, and to keep times and links in copies.
  bool recursive = false;
  /// How many files are worked on at once.
  unsigned jobs = 8;
  // These two run on any of the jobs' threads, one at a time.
  /// The total grows as files are found.
  Progress progress{};
  std::function<void(const Error& error)> on_failure{};
};

// The path of each URL is an absolute path on the server, at or below one of its exports. Symbolic
// links on the server are not followed. Every failure throws Error, with one line for people.

/// The entries of a directory without "." and "..", sorted by name, or else the one file.
std::vector<FileInfo> list(const Url& url, const AccessOptions& options = {});

/// The paths that the server exports. The URL's path is ignored.
std::vector<std::string> list_exports(const Url& url, const AccessOptions& options = {});

/// Copies a remote file to `local`, or into it if it is a directory, and returns the size. A
/// regular file is replaced only once the copy is whole. Anything else, such as /dev/stdout, is
/// written to.
uint64_t get(const Url& url, const std::string& local, const AccessOptions& options = {},
             const Progress& progress = {});

/// Copies a local regular file to the URL, or into it if it is a directory, and returns the size.
/// The copy takes its name only once it is whole and on stable storage.
uint64_t put(const std::string& local, const Url& url, const AccessOptions& options = {},
             const Progress& progress = {});

/// As put(), with all that can be read from a descriptor. `mode` is for a new file. The total of
/// its progress is 0.
uint64_t put_stream(int fd, uint32_t mode, const Url& url, const AccessOptions& options = {},
                    const Progress& progress = {});

/// The name that the copy of `path` takes within a directory. It is "." if the path ends in no
/// name, and what the directory holds is then copied.
std::string name_of_copy(const std::string& path);

// These go on after a file has failed, and return how many did. They throw if the server cannot be
// reached or the progress callback throws. `paths` take the place of the path of `server`.

/// `local` must be a directory, unless there is one path.
size_t get_all(const Url& server, const std::vector<std::string>& paths, const std::string& local,
               const AccessOptions& options, const BatchOptions& batch);
size_t put_all(const std::vector<std::string>& locals, const Url& url, const AccessOptions& options,
               const BatchOptions& batch);
/// If the batch is recursive, missing parents are made too, and a directory may exist already.
size_t make_directories(const Url& server, const std::vector<std::string>& paths, uint32_t mode,
                        const AccessOptions& options, const BatchOptions& batch);
size_t remove_all(const Url& server, const std::vector<std::string>& paths,
                  const AccessOptions& options, const BatchOptions& batch);

}  // namespace rdmarpc::nfs3
