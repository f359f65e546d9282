// The operations on the data and the holes of a file.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/operations/state_checks.h"

namespace rdmarpc::nfs4::serve {
namespace {

// A longer COPY ends short and the client asks for the rest, so that it holds no worker for long.
constexpr uint64_t max_copy = 16 << 20;

fs::Stability stability_of(Stable stable) {
  if (stable == Stable::unstable) {
    return fs::Stability::none;
  }
  return stable == Stable::data_sync ? fs::Stability::data : fs::Stability::data_and_attributes;
}

Task<Stat> fallocate(Compound& compound, const ExtentArguments& arguments, fs::Content wanted) {
  Position& position = compound.current;
  const Stat status =
      co_await check_io(compound, position, arguments.stateid, fs::Permission::write);
  if (failed(status)) {
    co_return status;
  }
  position.file = {position.file.id};
  const fs::Errc outcome =
      co_await position.files->fallocate(position.file, arguments.offset, arguments.length, wanted);
  co_return to_wire(outcome, position.file);
}

// The source is the saved file, and the target the current one.
Task<Stat> prepare_copy(Compound& compound, const CloneArguments& arguments, fs::CopyRange& range) {
  Position& from = compound.saved;
  Position& to = compound.current;
  from.file.attributes.reset();
  Stat status = co_await compound.need_regular(from);
  if (!failed(status)) {
    status = co_await compound.need_regular(to);
  }
  if (!failed(status)) {
    status = co_await check_io(compound, from, arguments.from_stateid, fs::Permission::read);
  }
  if (!failed(status)) {
    status = co_await check_io(compound, to, arguments.to_stateid, fs::Permission::write);
  }
  status = failed(status) ? status : to_wire(to.files->resolve(from.handle, from.file));
  if (failed(status)) {
    co_return status;
  }
  const uint64_t size = from.file.attributes->size;
  const uint64_t rest = size - std::min(arguments.from, size);
  range = {arguments.from, arguments.to,
           arguments.count == 0 ? rest : std::min(arguments.count, rest)};
  const uint64_t distance = std::max(range.from, range.to) - std::min(range.from, range.to);
  const bool overlaps = from.file.id == to.file.id && distance < range.count;
  to.file = {to.file.id};
  co_return overlaps ? Stat::inval : Stat::ok;
}

}  // namespace

Task<Stat> read(Compound& compound, const ReadArguments& arguments, ReadResults& results) {
  Position& position = compound.current;
  const Stat status =
      co_await check_io(compound, position, arguments.stateid, fs::Permission::read);
  if (failed(status)) {
    co_return status;
  }
  const auto count = static_cast<uint32_t>(
      std::min<size_t>({arguments.count, compound.core.settings.transfer_size, compound.room()}));
  if (count == 0 && arguments.count != 0) {
    co_return compound.caches_reply ? Stat::rep_too_big_to_cache : Stat::rep_too_big;
  }
  const fs::Result<fs::ReadData> data =
      co_await position.files->read(position.file, arguments.offset, count);
  results = {data->at_end, {data->bytes}};
  compound.activity.read_bytes += data->bytes.size();
  co_return to_wire(data.error(), position.file);
}

Task<Stat> write(Compound& compound, const WriteArguments& arguments, WriteResults& results) {
  Position& position = compound.current;
  const Stat status =
      co_await check_io(compound, position, arguments.stateid, fs::Permission::write);
  if (failed(status) || arguments.stable > Stable::file_sync) {
    co_return failed(status) ? status : Stat::inval;
  }
  position.file = {position.file.id};
  const fs::Result<fs::Written> written = co_await position.files->write(
      position.file, arguments.offset, arguments.data.bytes, stability_of(arguments.stable));
  results = {static_cast<uint32_t>(written->count), arguments.stable, written->verifier};
  compound.activity.written_bytes += written->count;
  co_return to_wire(written.error(), position.file);
}

// What was written before an export became read-only must still be saved.
Task<Stat> commit(Compound& compound, const CommitArguments& /*arguments*/, uint64_t& results) {
  Position& position = compound.current;
  if (const Stat status = Compound::need_file(position); failed(status)) {
    co_return status;
  }
  const fs::Result<uint64_t> verifier = co_await position.files->flush(position.file);
  results = *verifier;
  co_return to_wire(verifier.error(), position.file);
}

Task<Stat> seek(Compound& compound, const SeekArguments& arguments, SeekResults& results) {
  Position& position = compound.current;
  Stat status = co_await check_io(compound, position, arguments.stateid, fs::Permission::read);
  if (failed(status) || arguments.what > Content::hole) {
    co_return failed(status) ? status : Stat::union_notsupp;
  }
  const fs::Content wanted =
      arguments.what == Content::data ? fs::Content::data : fs::Content::hole;
  const fs::Result<uint64_t> found =
      co_await position.files->seek(position.file, arguments.offset, wanted);
  if (!found) {
    co_return to_wire(found.error(), position.file);
  }
  status = co_await compound.need_attributes(position);
  results = {!failed(status) && *found >= position.file.attributes->size, *found};
  co_return status;
}

Task<Stat> allocate(Compound& compound, const ExtentArguments& arguments) {
  return fallocate(compound, arguments, fs::Content::data);
}

Task<Stat> deallocate(Compound& compound, const ExtentArguments& arguments) {
  return fallocate(compound, arguments, fs::Content::hole);
}

Task<Stat> copy(Compound& compound, const CopyArguments& arguments, CopyResults& results) {
  if (!arguments.source_servers.empty()) {
    co_return Stat::notsupp;
  }
  fs::CopyRange range;
  const Stat status = co_await prepare_copy(compound, arguments.range, range);
  if (failed(status)) {
    co_return status;
  }
  range.count = std::min(range.count, max_copy);
  const fs::Result<fs::Written> written =
      co_await compound.current.files->copy(compound.saved.file, compound.current.file, range);
  results = {{.count = written->count, .verifier = written->verifier}, true, true};
  compound.activity.written_bytes += written->count;
  co_return to_wire(written.error());
}

Task<Stat> clone(Compound& compound, const CloneArguments& arguments) {
  fs::CopyRange range;
  const Stat status = co_await prepare_copy(compound, arguments, range);
  if (failed(status)) {
    co_return status;
  }
  // Unlike a copy, a clone is whole or fails.
  range.count = arguments.count;
  co_return to_wire(
      co_await compound.current.files->clone(compound.saved.file, compound.current.file, range));
}

}  // namespace rdmarpc::nfs4::serve
