// Connections may have only the descriptors below a ceiling, so that the process's files and its
// admin socket can always be opened. The kernel hands out the lowest free number, so a connection's
// own descriptor tells whether the ceiling has been reached, and nothing needs counting.
#pragma once

#include <cstddef>

namespace rdmarpc {

/// Lowers the ceiling while it lives. Connections keep at least a quarter of RLIMIT_NOFILE.
class DescriptorReserve {
 public:
  explicit DescriptorReserve(size_t count);
  ~DescriptorReserve();
  DescriptorReserve(const DescriptorReserve&) = delete;
  DescriptorReserve& operator=(const DescriptorReserve&) = delete;

 private:
  size_t count_;
};

/// Whether a new connection that got this descriptor must be refused.
bool is_reserved_descriptor(int descriptor);
inline constexpr const char* descriptors_reserved_text =
    "the remaining descriptors are kept for files and administration; raise the limit (ulimit -n)";

}  // namespace rdmarpc
