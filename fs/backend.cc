// The default implementations of Backend's functions.
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs {

uint32_t rights_by_mode(const Credentials& caller, const Attributes& file) {
  return rights_by_acl(caller, file, Acl::from_mode(file.mode));
}

Backend::~Backend() = default;

uint64_t Backend::storage_domain() const { return reinterpret_cast<uintptr_t>(this); }

std::optional<std::string> Backend::path_of(const FileId& /*file*/) const { return std::nullopt; }

Task<Result<Acls>> Backend::get_acls(Context& context, FileRef& file) {
  const Result<Attributes> attributes = co_await get_attributes(context, file.id);
  if (!attributes) {
    co_return attributes.error();
  }
  file.attributes = *attributes;
  co_return Acls{Acl::from_mode(attributes->mode)};
}

Task<Errc> Backend::set_acls(Context& /*context*/, FileRef& /*file*/, const NewAcls& /*wanted*/) {
  co_return Errc::not_supported;
}

Task<Result<uint32_t>> Backend::access(Context& context, FileRef& file, uint32_t wanted) {
  const Result<Acls> acls = co_await get_acls(context, file);
  if (!acls || !file.attributes) {
    co_return acls ? Errc::internal : acls.error();
  }
  co_return rights_by_acl(context.caller(), *file.attributes, acls->access) & wanted &
      ~Right::changing;
}

Task<Result<std::string>> Backend::read_link(Context& /*context*/, FileRef& /*file*/) {
  co_return Errc::invalid;
}

Task<Result<Usage>> Backend::usage(Context& /*context*/, FileRef& /*file*/) { co_return Usage{}; }

Task<Result<Limits>> Backend::limits(Context& /*context*/, FileRef& /*file*/) {
  co_return Limits{};
}

Task<Errc> Backend::set_attributes(Context& /*context*/, FileRef& /*file*/,
                                   const NewAttributes& /*wanted*/,
                                   std::optional<Time> /*expected_ctime*/) {
  co_return Errc::read_only;
}

Task<Result<size_t>> Backend::write(Context& /*context*/, FileRef& /*file*/, uint64_t /*offset*/,
                                    std::span<const std::byte> /*data*/, Stability /*stability*/) {
  co_return Errc::read_only;
}

Task<Result<std::optional<Found>>> Backend::create(Context& /*context*/, FileRef& /*directory*/,
                                                   const std::string& /*name*/,
                                                   const NewFile& /*wanted*/) {
  co_return Errc::read_only;
}

Task<Errc> Backend::remove(Context& /*context*/, FileRef& /*directory*/,
                           const std::string& /*name*/) {
  co_return Errc::read_only;
}

Task<Errc> Backend::remove_directory(Context& /*context*/, FileRef& /*directory*/,
                                     const std::string& /*name*/) {
  co_return Errc::read_only;
}

Task<Errc> Backend::rename(Context& /*context*/, FileRef& /*from*/, const std::string& /*old_name*/,
                           FileRef& /*to*/, const std::string& /*new_name*/) {
  co_return Errc::read_only;
}

Task<Errc> Backend::link(Context& /*context*/, FileRef& /*file*/, FileRef& /*directory*/,
                         const std::string& /*name*/) {
  co_return Errc::read_only;
}

Task<Errc> Backend::flush(Context& /*context*/, FileRef& /*file*/) { co_return Errc::ok; }

Task<Result<std::shared_ptr<StorageLocks>>> Backend::open_locks(Context& context, FileRef& file,
                                                                LockKind /*kind*/) {
  const Result<Attributes> attributes = co_await get_attributes(context, file.id);
  if (!attributes || attributes->type != FileType::regular) {
    co_return attributes ? Errc::invalid : attributes.error();
  }
  const Credentials& caller = context.caller();
  if (!may_read(caller, *attributes) &&
      (caller.guest || !permits(caller, *attributes, Permission::write))) {
    co_return Errc::access_denied;
  }
  co_return std::shared_ptr<StorageLocks>();
}

uint64_t Backend::change_attribute(const Attributes& file) const {
  return file.ctime.in_nanoseconds();
}

Task<Errc> Backend::hold(Context& /*context*/, FileRef& /*file*/) { co_return Errc::ok; }

void Backend::release(const FileId& /*file*/) {}

Task<Result<uint64_t>> Backend::seek(Context& /*context*/, FileRef& /*file*/, uint64_t /*offset*/,
                                     Content /*wanted*/) {
  co_return Errc::not_supported;
}

Task<Errc> Backend::fallocate(Context& /*context*/, FileRef& /*file*/, uint64_t /*offset*/,
                              uint64_t /*length*/, Content /*wanted*/) {
  co_return Errc::not_supported;
}

Task<Result<size_t>> Backend::copy(Context& /*context*/, FileRef& /*from*/, FileRef& /*to*/,
                                   const CopyRange& /*range*/) {
  co_return Errc::not_supported;
}

Task<Errc> Backend::clone(Context& /*context*/, FileRef& /*from*/, FileRef& /*to*/,
                          const CopyRange& /*range*/) {
  co_return Errc::not_supported;
}

Task<Result<std::string>> Backend::get_xattr(Context& /*context*/, FileRef& /*file*/,
                                             const std::string& /*name*/) {
  co_return Errc::not_supported;
}

Task<Result<std::vector<std::string>>> Backend::list_xattrs(Context& /*context*/,
                                                            FileRef& /*file*/) {
  co_return Errc::not_supported;
}

Task<Errc> Backend::set_xattr(Context& /*context*/, FileRef& /*file*/, const NewXattr& /*wanted*/) {
  co_return Errc::not_supported;
}

uint64_t Backend::write_losses() const { return 0; }

std::optional<FileId> Backend::alternative_root() const { return std::nullopt; }

}  // namespace rdmarpc::fs
