#pragma once

#include <fcntl.h>

#include <memory>

namespace rdmarpc::xprt::fabric::verbs {

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const { destroy(object); }
};

template <class T, auto destroy>
using Owned = std::unique_ptr<T, Destroy<destroy>>;

/// rdma-core's descriptors all start out blocking.
inline void make_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

}  // namespace rdmarpc::xprt::fabric::verbs
