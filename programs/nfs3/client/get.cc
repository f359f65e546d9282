#include "programs/nfs3/client/get.h"

#include <filesystem>

namespace rdmarpc::nfs3 {
namespace {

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

void download(Remote& remote, const RemoteFile& file, Destination& destination, Meter& meter) {
  const auto& [handle, before] = file;
  // NFSv3 cannot say where the holes are, but a file that takes less than its size has some.
  if (before.used < before.size) {
    destination.make_holes();
  }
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
}

void get_file(Remote& remote, const RemoteFile& file, const std::string& local,
              const Progress& progress, bool keeps_attributes) {
  const Attributes& original = file.attributes;
  if (original.type != FileType::regular || remote.names().empty()) {
    remote.fail("read", original.type == FileType::directory
                            ? "it is a directory; name a file in it, or add -r"
                            : "it is not a regular file");
  }
  std::error_code ignored;
  const bool into = local.ends_with('/') || std::filesystem::is_directory(local, ignored);
  Meter meter(remote, progress, original.size);
  const fs::Acl acl = RemotePermissions(remote, file).read().access;
  Destination destination(
      into ? (std::filesystem::path(local) / remote.names().back()).string() : local, acl);
  download(remote, file, destination, meter);
  if (keeps_attributes) {
    destination.keep(original, acl);
  }
  destination.finish();
}

uint64_t get(const Url& url, const std::string& local, const AccessOptions& options,
             const Progress& progress) {
  Remote remote(url, options);
  const RemoteFile file = remote.resolve(remote.mount());
  get_file(remote, file, local, progress, false);
  return file.attributes.size;
}

std::string name_of_copy(const std::string& path) {
  const std::string name =
      std::filesystem::path(path.substr(0, path.find_last_not_of('/') + 1)).filename();
  return name.empty() || name == ".." ? "." : name;
}

}  // namespace rdmarpc::nfs3
