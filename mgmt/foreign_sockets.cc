#include "mgmt/foreign_sockets.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstdlib>
#include <filesystem>

#include "base/fd.h"

namespace rdmarpc::mgmt {
namespace {

bool came_in_on(int fd, const Address& bound) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  int type = 0;
  socklen_t type_size = sizeof type;
  if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) != 0 || type != SOCK_STREAM ||
      getsockname(fd, reinterpret_cast<sockaddr*>(&name), &size) != 0) {
    return false;
  }
  const Address local(reinterpret_cast<sockaddr*>(&name));
  return local == bound || (bound.is_wildcard() && local.port() == bound.port());
}

}  // namespace

void shut_down_if(int number, const std::function<bool(int fd)>& is_wanted_socket) {
  // gRPC cannot close and reuse a duplicate. Only a descriptor that already matches is duplicated,
  // because closing a duplicate of a file's descriptor drops the process's locks on it.
  const Fd copy(is_wanted_socket(number) ? fcntl(number, F_DUPFD_CLOEXEC, 0) : -1);
  if (copy && is_wanted_socket(copy.get())) {
    shutdown(copy.get(), SHUT_RDWR);
  }
}

void shut_down_connections_to(const Address& bound) {
  // gRPC accepts these connections itself, and does not say which descriptors they have.
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    shut_down_if(static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10)),
                 [&](int fd) { return came_in_on(fd, bound); });
  }
}

}  // namespace rdmarpc::mgmt
