#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

fs::Stability stability_of(Stable stable) {
  if (stable == Stable::unstable) {
    return fs::Stability::none;
  }
  return stable == Stable::data_sync ? fs::Stability::data : fs::Stability::data_and_attributes;
}

fs::NewFile::IfExists if_exists_of(CreateArguments::Mode mode) {
  using enum fs::NewFile::IfExists;
  if (mode == CreateArguments::Mode::exclusive) {
    return compare_verifier;
  }
  return mode == CreateArguments::Mode::guarded ? fail : reuse;
}

std::optional<fs::FileType> special_type_of(FileType type) {
  switch (type) {
    case FileType::block:
      return fs::FileType::block;
    case FileType::character:
      return fs::FileType::character;
    case FileType::socket:
      return fs::FileType::socket;
    case FileType::fifo:
      return fs::FileType::fifo;
    default:
      return std::nullopt;
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the coroutine outlives its caller's copy
Task<NfsStat> make_file(NfsCall& call, const Where& where, fs::NewFile wanted,
                        CreateResults& results) {
  const auto made = co_await call.files.create(call.file, where.name, wanted);
  if (const std::optional<fs::Found>& file = *made) {
    results.ok = {call.handle_of(file->id), to_wire(file->attributes, call.numbering())};
  }
  co_return to_wire(made.error());
}

}  // namespace

Task<NfsStat> getattr(NfsCall& call, const Handle& /*arguments*/, GetattrResults& results) {
  const fs::Errc status = co_await call.files.get_attributes(call.file);
  results.ok = to_wire(call.file.attributes.value_or(fs::Attributes{}), call.numbering());
  co_return to_wire(status);
}

Task<NfsStat> setattr(NfsCall& call, const SetattrArguments& arguments, WccResults& /*results*/) {
  const fs::NewAttributes wanted = from_wire(arguments.attributes);
  std::optional<fs::Time> guard;
  if (arguments.guard) {
    guard = from_wire(*arguments.guard);
  }
  co_return to_wire(co_await call.files.set_attributes(call.file, wanted, guard));
}

Task<NfsStat> lookup(NfsCall& call, const Where& arguments, LookupResults& results) {
  const fs::Result<fs::LookupResult> found = co_await call.files.lookup(call.file, arguments.name);
  if (found) {
    results.ok = {to_wire(found->handle), to_wire(found->attributes, found->numbering)};
  }
  co_return to_wire(found.error());
}

Task<NfsStat> access(NfsCall& call, const AccessArguments& arguments, AccessResults& results) {
  using Bit = AccessArguments;
  static_assert(Bit::read == fs::Right::read && Bit::lookup == fs::Right::lookup &&
                Bit::modify == fs::Right::modify && Bit::extend == fs::Right::extend &&
                Bit::remove == fs::Right::remove && Bit::execute == fs::Right::execute);
  const fs::Result<uint32_t> granted = co_await call.files.access(call.file, arguments.access);
  results.ok = *granted;
  co_return to_wire(granted.error());
}

Task<NfsStat> readlink(NfsCall& call, const Handle& /*arguments*/, ReadlinkResults& results) {
  const fs::Result<std::string> target = co_await call.files.read_link(call.file);
  if (target) {
    const std::span<std::byte> buffer = call.files.buffer(target->size());
    std::copy_n(reinterpret_cast<const std::byte*>(target->data()), buffer.size(), buffer.begin());
    results.ok.data = {buffer};
  }
  co_return to_wire(target.error());
}

Task<NfsStat> read(NfsCall& call, const Range& arguments, ReadResults& results) {
  const uint32_t count = std::min(arguments.count, call.transfer_size);
  const fs::Result<fs::ReadData> data =
      co_await call.files.read(call.file, arguments.offset, count);
  results.ok = {static_cast<uint32_t>(data->bytes.size()), data->at_end, {data->bytes}};
  co_return to_wire(data.error());
}

Task<NfsStat> write(NfsCall& call, const WriteArguments& arguments, WriteResults& results) {
  const Bytes data = arguments.data.bytes;
  if (arguments.count != data.size() || arguments.stable > Stable::file_sync) {
    co_return to_wire(co_await call.files.fail_with_attributes(call.file, fs::Errc::invalid));
  }
  const fs::Result<fs::Written> written =
      co_await call.files.write(call.file, arguments.offset, data, stability_of(arguments.stable));
  results.ok = {static_cast<uint32_t>(written->count), arguments.stable, written->verifier};
  co_return to_wire(written.error());
}

Task<NfsStat> create(NfsCall& call, const CreateArguments& arguments, CreateResults& results) {
  return make_file(call, arguments.where,
                   {.attributes = from_wire(arguments.attributes),
                    .if_exists = if_exists_of(arguments.mode),
                    .verifier = arguments.verifier},
                   results);
}

Task<NfsStat> mkdir(NfsCall& call, const MkdirArguments& arguments, CreateResults& results) {
  return make_file(call, arguments.where,
                   {.type = fs::FileType::directory, .attributes = from_wire(arguments.attributes)},
                   results);
}

Task<NfsStat> symlink(NfsCall& call, const SymlinkArguments& arguments, CreateResults& results) {
  // This much is enough to show that a target is too long.
  const size_t size = std::min<size_t>(arguments.target.bytes.size(), max_link_target);
  return make_file(
      call, arguments.where,
      {.type = fs::FileType::symlink,
       .attributes = from_wire(arguments.attributes),
       .target = std::string(reinterpret_cast<const char*>(arguments.target.bytes.data()), size)},
      results);
}

Task<NfsStat> mknod(NfsCall& call, const MknodArguments& arguments, CreateResults& results) {
  const std::optional<fs::FileType> type = special_type_of(arguments.type);
  if (!type) {
    co_return NfsStat::badtype;
  }
  const fs::NewFile wanted{
      .type = *type,
      .attributes = from_wire(arguments.attributes),
      .device = {arguments.device.major_number, arguments.device.minor_number}};
  Task<NfsStat> making = make_file(call, arguments.where, wanted, results);
  co_return co_await making;
}

Task<NfsStat> remove(NfsCall& call, const Where& arguments, WccResults& /*results*/) {
  co_return to_wire(co_await call.files.remove(call.file, arguments.name));
}

Task<NfsStat> rmdir(NfsCall& call, const Where& arguments, WccResults& /*results*/) {
  co_return to_wire(co_await call.files.remove_directory(call.file, arguments.name));
}

Task<NfsStat> rename(NfsCall& call, const RenameArguments& arguments, RenameResults& results) {
  fs::FileRef to;
  fs::Errc status = call.files.resolve(from_wire(arguments.to.directory), to);
  if (failed(status)) {
    co_return to_wire(co_await call.files.fail_with_attributes(call.file, status));
  }
  status = co_await call.files.rename(call.file, arguments.from.name, to, arguments.to.name);
  report(to, call.numbering(), results.always.to);
  co_return to_wire(status);
}

Task<NfsStat> link(NfsCall& call, const LinkArguments& arguments, LinkResults& results) {
  fs::FileRef directory;
  fs::Errc status = call.files.resolve(from_wire(arguments.link.directory), directory);
  if (failed(status)) {
    co_return to_wire(co_await call.files.fail_with_attributes(call.file, status));
  }
  status = co_await call.files.link(call.file, directory, arguments.link.name);
  report(directory, call.numbering(), results.always.directory);
  co_return to_wire(status);
}

Task<NfsStat> fsstat(NfsCall& call, const Handle& /*arguments*/, FsstatResults& results) {
  const fs::Result<fs::Usage> usage = co_await call.files.usage(call.file);
  results.ok = {usage->total_bytes, usage->free_bytes, usage->available_bytes,
                usage->total_files, usage->free_files, usage->available_files};
  co_return to_wire(usage.error());
}

Task<NfsStat> fsinfo(NfsCall& call, const Handle& /*arguments*/, FsinfoResults& results) {
  // FSF3_LINK, FSF3_SYMLINK, FSF3_HOMOGENEOUS and FSF3_CANSETTIME.
  constexpr uint32_t properties = 0x01 | 0x02 | 0x08 | 0x10;
  const uint32_t size = call.transfer_size;
  results.ok = {.read_max = size,
                .read_preferred = size,
                .read_multiple = 4096,
                .write_max = size,
                .write_preferred = size,
                .write_multiple = 4096,
                .listing_preferred = std::min(size, max_listing),
                .max_file_size = INT64_MAX,
                .time_delta = {0, 1},
                .properties = properties};
  co_return to_wire(co_await call.files.get_attributes(call.file));
}

Task<NfsStat> pathconf(NfsCall& call, const Handle& /*arguments*/, PathconfResults& results) {
  const fs::Result<fs::Limits> limits = co_await call.files.limits(call.file);
  results.ok = {.link_max = limits->max_links,
                .name_max = limits->max_name,
                .no_truncation = true,
                .chown_restricted = true,
                .case_insensitive = false,
                .case_preserving = true};
  co_return to_wire(limits.error());
}

Task<NfsStat> commit(NfsCall& call, const Range& /*arguments*/, CommitResults& results) {
  const fs::Result<uint64_t> verifier = co_await call.files.flush(call.file);
  results.ok = *verifier;
  co_return to_wire(verifier.error());
}

}  // namespace rdmarpc::nfs3::serve
