#include "base/descriptors.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>

namespace rdmarpc {
namespace {

// Every process needs some descriptors for its log, its name look-ups and the like.
constinit std::atomic<size_t> reserved_descriptors{32};

}  // namespace

DescriptorReserve::DescriptorReserve(size_t count) : count_(count) {
  reserved_descriptors += count;
}

DescriptorReserve::~DescriptorReserve() { reserved_descriptors -= count_; }

bool is_reserved_descriptor(int descriptor) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const size_t reserved = std::min<size_t>(reserved_descriptors, limit.rlim_cur / 4 * 3);
  return static_cast<size_t>(descriptor) >= limit.rlim_cur - reserved;
}

}  // namespace rdmarpc
