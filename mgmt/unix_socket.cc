#include "mgmt/unix_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstdlib>
#include <thread>
#include <vector>

#include "base/log.h"
#include "mgmt/admin_address.h"
#include "mgmt/foreign_sockets.h"
#include "rdmarpc/error.h"

namespace rdmarpc::mgmt {
namespace {

constexpr unsigned max_default_sockets = 64;

class InUse : public Error {
 public:
  using Error::Error;
};

Fd new_socket() { return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

/// Calls bind or connect, and returns errno or 0.
int bind_or_connect(int (*function)(int, const sockaddr*, socklen_t), const Fd& socket,
                    const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  unix_path("unix:" + path)->copy(address.sun_path, sizeof address.sun_path);
  return socket &&
                 function(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0
             ? 0
             : errno;
}

bool is_private_folder(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// The best folder comes first. There are several, since a server and its operator may differ in
/// environment, and su keeps another user's XDG_RUNTIME_DIR.
std::vector<std::string> default_folders() {
  std::vector<std::string> folders;
  if (geteuid() == 0) {
    folders.emplace_back("/run/rdmarpc");
  } else {
    const char* const variable = secure_getenv("XDG_RUNTIME_DIR");
    for (const std::string& runtime : {std::string(variable != nullptr ? variable : ""),
                                       fmt::format("/run/user/{}", geteuid())}) {
      if (runtime.starts_with('/') && is_private_folder(runtime)) {
        folders.push_back(runtime + "/rdmarpc");
      }
    }
  }
  folders.push_back(fmt::format("/tmp/rdmarpc-{}", geteuid()));
  return folders;
}

std::string default_socket(const std::string& folder, unsigned number) {
  return fmt::format("{}/admin{}.sock", folder, number == 1 ? "" : fmt::format("-{}", number));
}

/// Between bind and listen a socket looks stale, so servers that start together take turns. Anyone
/// can lock a shared folder, so the wait is bounded.
Fd lock_folder(const Fd& folder) {
  Fd lock(openat(folder.get(), ".", O_RDONLY | O_CLOEXEC));
  for (int tries = 0; lock && tries < 200 && flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

}  // namespace

UnixListener::UnixListener(const std::string& path) : path_(path), socket_(new_socket()) {
  const auto check = [&](int error) {
    if (error != 0) {
      throw Error(fmt::format(
          "cannot create the admin socket {}: {}; choose a path in a folder that this user can "
          "write to",
          escaped(path), errno_text(error)));
    }
  };
  const size_t name_start = path.rfind('/') + 1;
  name_ = path.substr(name_start);
  const std::string folder = path.substr(0, name_start) + ".";
  folder_.reset(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  check(folder_ ? 0 : errno);
  // bind gives the file the mode of the socket, less the umask.
  check(fchmod(socket_.get(), S_IRUSR | S_IWUSR) == 0 ? 0 : errno);

  const Fd lock = lock_folder(folder_);
  int error = bind_or_connect(bind, socket_, path);
  if (error == EADDRINUSE && is_stale()) {
    error = unlinkat(folder_.get(), name_.c_str(), 0) == 0 ? bind_or_connect(bind, socket_, path)
                                                           : errno;
  }
  check(error);
  struct stat status{};
  check(fstatat(folder_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno);
  inode_ = status.st_ino;
  check(listen(socket_.get(), SOMAXCONN) == 0 ? 0 : errno);
}

/// Throws if the path holds something that must not be replaced.
bool UnixListener::is_stale() const {
  struct stat status{};
  if (fstatat(folder_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      !S_ISSOCK(status.st_mode)) {
    throw Error(fmt::format("{} is not a socket; move it away, or choose another admin address",
                            escaped(path_)));
  }
  const int error = bind_or_connect(connect, new_socket(), path_);
  if (error == 0 || error == EAGAIN) {
    throw InUse(fmt::format(
        "the admin socket {} is in use by a running server; stop it, or choose another address",
        escaped(path_)));
  }
  return error == ECONNREFUSED;
}

UnixListener::~UnixListener() {
  struct stat status{};
  // If the socket's file was removed meanwhile, the name may now be another server's.
  if (fstatat(folder_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      status.st_ino == inode_) {
    unlinkat(folder_.get(), name_.c_str(), 0);
  }
}

std::unique_ptr<UnixListener> UnixListener::at_default_place() {
  const std::vector<std::string> folders = default_folders();
  for (const std::string& folder : folders) {
    mkdir(folder.c_str(), S_IRWXU);
    if (!is_private_folder(folder) || faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) != 0) {
      continue;
    }
    for (unsigned number = 1;; ++number) {
      const std::string path = default_socket(folder, number);
      try {
        auto listener = std::make_unique<UnixListener>(path);
        if (number > 1) {
          log(LogLevel::warning,
              "another server has the default admin socket; reach this one with 'rdmarpcctl "
              "--admin unix:{}'",
              path);
        }
        return listener;
      } catch (const InUse&) {
        if (number == max_default_sockets) {
          throw;
        }
      }
    }
  }
  throw Error(
      fmt::format("{} is not a folder that only this user can write to; give an admin address",
                  escaped(folders.front())));
}

Fd UnixListener::accept() {
  const std::lock_guard lock(mutex_);
  Fd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (struct stat status{}; connection && fstat(connection.get(), &status) == 0) {
    accepted_[connection.get()] = status.st_ino;
  }
  return connection;
}

void UnixListener::shut_down_connections() {
  const std::lock_guard lock(mutex_);
  for (const auto& [number, inode] : accepted_) {
    shut_down_if(number, [wanted = inode](int fd) {
      struct stat status{};
      return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == wanted;
    });
  }
}

Fd connect_unix(const std::string& path) {
  Fd connection = new_socket();
  if (const int error = bind_or_connect(connect, connection, path); error != 0) {
    const char* const fix = error == EACCES   ? "run as the server's user, or as root"
                            : error == EAGAIN ? "the server is not answering, so see its log"
                                              : "start the server, or name its socket with --admin";
    throw Error(
        fmt::format("cannot connect to unix:{}: {}; {}", escaped(path), errno_text(error), fix));
  }
  return connection;
}

std::string find_default_socket() {
  const std::vector<std::string> folders = default_folders();
  for (const std::string& folder : folders) {
    // In another user's folder, the socket could be anyone's.
    if (!is_private_folder(folder)) {
      continue;
    }
    std::vector<std::string> live;
    std::string names;
    for (unsigned number = 1; number <= max_default_sockets; ++number) {
      const std::string path = default_socket(folder, number);
      if (const int error = bind_or_connect(connect, new_socket(), path);
          error == 0 || error == EAGAIN) {
        names += (live.empty() ? "unix:" : ", unix:") + escaped(path);
        live.push_back(path);
      }
    }
    if (live.size() > 1) {
      throw Error(
          fmt::format("this user has several servers, at {}; choose one with --admin", names));
    }
    if (!live.empty()) {
      return live.front();
    }
  }
  throw Error(fmt::format(
      "no server of this user's is at unix:{}/admin.sock; start one, {}or name its socket with "
      "--admin",
      escaped(folders.front()), geteuid() == 0 ? "" : "use sudo for root's, "));
}

}  // namespace rdmarpc::mgmt
