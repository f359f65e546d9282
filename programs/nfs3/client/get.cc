#include <filesystem>

#include "programs/nfs3/client/copy.h"
#include "programs/nfs3/client/destination.h"

namespace rdmarpc::nfs3 {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view changed = "it changed during the copy; try again when it is still";

// Stores what one READ brought, and fetches the rest if it came short.
void store(Remote& remote, Range range, Result<ReadResults> result, Destination& destination,
           Meter& meter) {
  while (true) {
    const Bytes data = result->ok.data.bytes;
    if (data.size() > range.count || data.size() != result->ok.count) {
      remote.fail("read", "the server's reply disagrees with itself");
    }
    if (data.empty()) {
      remote.fail("read", changed);
    }
    destination.append(data, meter);
    range.offset += data.size();
    range.count -= result->ok.count;
    meter.reach(range.offset);
    if (range.count == 0) {
      return;
    }
    result = remote.call("read", proc::read, range, range.count);
  }
}

}  // namespace

uint64_t get(const Url& url, const std::string& local, const AccessOptions& options,
             const Progress& progress) {
  Remote remote(url, options);
  const auto [handle, before] = remote.resolve(remote.mount());
  if (before.type != FileType::regular || remote.names().empty()) {
    remote.fail("read", before.type == FileType::directory ? "it is a directory; name a file in it"
                                                           : "it is not a regular file");
  }
  std::error_code ignored;
  const bool into = local.ends_with('/') || fs::is_directory(local, ignored);
  Meter meter(remote, progress, before.size);
  Destination destination(into ? (fs::path(local) / remote.names().back()).string() : local,
                          before.mode & 0777);
  const uint32_t piece = remote.piece_size(handle, &FsInfo::read_max);

  bool saw_end = false;
  Pipeline reads(remote, "read", proc::read);
  for (uint64_t next = 0; next < before.size || !reads.empty();) {
    if (next < before.size && !reads.full()) {
      const auto count = static_cast<uint32_t>(std::min<uint64_t>(piece, before.size - next));
      reads.send({handle, next, count}, count);
      next += count;
    } else {
      auto [range, result] = reads.take();
      saw_end = result->ok.eof && result->ok.count == range.count;
      store(remote, range, std::move(result), destination, meter);
    }
  }
  const bool has_more =
      !saw_end &&
      !remote.call("read", proc::read, {handle, before.size, 4}, 4)->ok.data.bytes.empty();
  // A writer can put mtime back, but not ctime.
  const Attributes after = remote.attributes(handle);
  if (after.size != before.size || after.mtime != before.mtime || after.ctime != before.ctime) {
    remote.fail("read", changed);
  }
  if (has_more) {
    remote.fail("read", "it holds more than its size says; copy it on the server first");
  }
  destination.finish();
  return before.size;
}

}  // namespace rdmarpc::nfs3
