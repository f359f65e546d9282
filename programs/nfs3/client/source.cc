#include "programs/nfs3/client/source.h"

#include <fcntl.h>
#include <poll.h>

namespace rdmarpc::nfs3 {
namespace {

// How much is sent between COMMITs, and so at most sent again after the server restarts.
constexpr uint64_t file_stretch_size = uint64_t{256} << 20;
// A stream's stretch is held in memory.
constexpr size_t stream_stretch_size = size_t{32} << 20;
constexpr int idle_stream_wait_ms = 100;

}  // namespace

FileSource::FileSource(int directory, const std::string& name, int flags, std::string path)
    : path_(std::move(path)),
      fd_(::openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags)) {
  if (!fd_ || ::fstat(fd_.get(), &stat_) != 0) {
    fail_locally("read", path_);
  }
  if (!S_ISREG(stat_.st_mode)) {
    throw Error(fmt::format(
        "cannot copy {}: it is not a regular file; {}", escaped(path_),
        S_ISDIR(stat_.st_mode) ? "add -r for a directory" : "give it as standard input, with -"));
  }
}

uint64_t FileSource::next_stretch(uint64_t begin, const Meter& /*meter*/) {
  return std::min(begin + file_stretch_size, size());
}

Source::Extent FileSource::data_within(Extent range) const {
  if (static_cast<uint64_t>(stat_.st_blocks) * S_BLKSIZE >= size()) {
    return range;
  }
  const off_t data = ::lseek(fd_.get(), static_cast<off_t>(range.begin), SEEK_DATA);
  if (data < 0 && errno == ENXIO) {
    return {range.end, range.end};
  }
  const off_t hole = data < 0 ? -1 : ::lseek(fd_.get(), data, SEEK_HOLE);
  // A file system that cannot tell is taken to have no holes.
  if (hole <= data) {
    return range;
  }
  return {std::min<uint64_t>(data, range.end), std::min<uint64_t>(hole, range.end)};
}

void FileSource::read(std::span<std::byte> buffer, uint64_t offset) const {
  while (!buffer.empty()) {
    const ssize_t count =
        ::pread(fd_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
    if (count < 0) {
      fail_locally("read", path_);
    }
    if (count == 0) {
      fail_changed();
    }
    buffer = buffer.subspan(static_cast<size_t>(count));
    offset += static_cast<uint64_t>(count);
  }
}

void FileSource::check_unchanged() const {
  struct stat now{};
  std::byte beyond{};
  const auto same = [](timespec a, timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
  };
  // A writer can put mtime back, but not ctime.
  if (::fstat(fd_.get(), &now) != 0 || !same(now.st_mtim, stat_.st_mtim) ||
      !same(now.st_ctim, stat_.st_ctim) || now.st_size != stat_.st_size ||
      ::pread(fd_.get(), &beyond, 1, stat_.st_size) != 0) {
    fail_changed();
  }
}

void FileSource::fail_changed() const {
  throw Error(fmt::format("cannot copy {}: it changed during the copy; try again when it is still",
                          escaped(path_)));
}

uint64_t StreamSource::next_stretch(uint64_t begin, const Meter& meter) {
  begin_ = begin;
  stretch_.resize(stream_stretch_size);
  size_t filled = 0;
  while (filled < stretch_.size() && !has_ended_) {
    pollfd input{.fd = fd_, .events = POLLIN, .revents = 0};
    if (::poll(&input, 1, idle_stream_wait_ms) > 0) {
      const ssize_t count = ::read(fd_, &stretch_[filled], stretch_.size() - filled);
      if (count < 0 && errno != EINTR && errno != EAGAIN) {
        fail_locally("read", "standard input");
      }
      has_ended_ = count == 0;
      filled += static_cast<size_t>(std::max<ssize_t>(count, 0));
    }
    // A signal that has ended the writer too must not pass for the end of the data.
    meter.repeat();
  }
  return begin + filled;
}

void StreamSource::read(std::span<std::byte> buffer, uint64_t offset) const {
  std::ranges::copy(std::span(stretch_).subspan(offset - begin_, buffer.size()), buffer.begin());
}

}  // namespace rdmarpc::nfs3
