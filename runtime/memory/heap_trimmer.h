#pragma once

#include <malloc.h>

#include "runtime/loop.h"

namespace rdmarpc {

/// Returns the heap's free pages to the system after a loop has freed much. By itself, glibc
/// returns only those at the heap's end.
class HeapTrimmer {
 public:
  explicit HeapTrimmer(Loop& loop) : loop_(loop) {}

  void freed(size_t bytes) {
    freed_ += bytes;
    if (freed_ >= min_bytes_to_trim && !timer_.running()) {
      timer_.start(loop_, delay);
    }
  }

 private:
  static constexpr size_t min_bytes_to_trim = size_t{1} << 20;
  /// Trimming walks the whole heap, so it waits for the rest of a burst.
  static constexpr std::chrono::seconds delay{1};

  Loop& loop_;
  size_t freed_ = 0;
  Timer timer_{[this] {
    freed_ = 0;
    loop_.offload([] { malloc_trim(0); });
  }};
};

}  // namespace rdmarpc
