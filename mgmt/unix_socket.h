// The admin service's unix socket. gRPC is handed connected descriptors, because its own listener
// would replace a live socket and leave the mode to the umask.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/fd.h"

namespace rdmarpc::mgmt {

/// Listens on a socket that only this user and root can use, and removes it in the end.
class UnixListener {
 public:
  /// Replaces a stale socket, and nothing else. Throws Error.
  explicit UnixListener(const std::string& path);
  ~UnixListener();
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;

  /// Listens at this user's default path, or at the next free name beside it. Throws Error.
  static std::unique_ptr<UnixListener> at_default_place();

  const std::string& path() const { return path_; }
  int fd() const { return socket_.get(); }

  /// Returns a non-blocking connection, if one is waiting.
  Fd accept();
  /// Shuts down the accepted connections that are still open. Any thread may call it.
  void shut_down_connections();

 private:
  bool is_stale() const;

  std::string path_;
  /// The folder and the name find the socket's file again, even if the process has changed its
  /// directory.
  Fd folder_;
  std::string name_;
  ino_t inode_ = 0;
  Fd socket_;

  std::mutex mutex_;
  /// The key is a descriptor. The inode tells whether its number has been reused since.
  std::map<int, ino_t> accepted_;
};

/// Returns a non-blocking connection. Throws Error.
Fd connect_unix(const std::string& path);

/// Finds the socket of this user's server. Throws Error if there is none, or a folder has several.
std::string find_default_socket();

}  // namespace rdmarpc::mgmt
