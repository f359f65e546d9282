#include "xprt/file_pages.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace rdmarpc::xprt {
namespace {

// A pipe costs five system calls, which is about what two copies of this much do.
constexpr size_t least_spliced = size_t{128} << 10;
// This is the default of fs.pipe-max-size.
constexpr size_t pipe_capacity = size_t{1} << 20;

std::atomic<size_t> pipes_in_use{0};

// A user's pipes shrink once they pass 64 MiB together, so the server takes at most half of that.
size_t most_pipes() {
  static const size_t most = [] {
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    return std::min<size_t>(descriptors.rlim_cur / 128, 32);
  }();
  return most;
}

size_t span_of_pages(uint64_t offset, size_t size) {
  return offset % static_cast<size_t>(::getpagesize()) + size;
}

}  // namespace

bool FilePages::suits(uint64_t offset, size_t size) {
  return size >= least_spliced && span_of_pages(offset, size) <= pipe_capacity &&
         pipes_in_use < most_pipes();
}

FilePages::FilePages(Bytes place) : place_(place) { ++pipes_in_use; }

FilePages::~FilePages() { --pipes_in_use; }

std::unique_ptr<FilePages> FilePages::take(int file, uint64_t offset, Bytes place) {
  std::array<int, 2> ends{};
  if (!suits(offset, place.size()) || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return nullptr;
  }
  auto pages = std::make_unique<FilePages>(place);
  pages->pipe_.reset(ends[0]);
  const Fd input(ends[1]);
  if (::fcntl(input.get(), F_SETPIPE_SZ, static_cast<int>(span_of_pages(offset, place.size()))) <
      0) {
    return nullptr;
  }
  auto position = static_cast<off64_t>(offset);
  for (size_t left = place.size(); left != 0;) {
    const ssize_t moved = ::splice(file, &position, input.get(), nullptr, left, 0);
    if (moved <= 0) {
      return nullptr;
    }
    left -= static_cast<size_t>(moved);
  }
  return pages;
}

ssize_t FilePages::send(int socket, size_t size, bool has_more) const {
  return ::splice(pipe_.get(), nullptr, socket, nullptr, size,
                  SPLICE_F_NONBLOCK | (has_more ? SPLICE_F_MORE : 0));
}

}  // namespace rdmarpc::xprt
