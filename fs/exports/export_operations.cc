// What is checked for every protocol before an operation reaches a back end, and added after it.
#include <climits>

#include "fs/exports/export_call.h"
#include "fs/posix/users/identity.h"

namespace rdmarpc::fs {
namespace {

// Refuses what is not one name in a directory. "." and ".." give `for_dots`.
Errc check_name(const std::string& name, Errc for_dots) {
  if (name == "." || name == "..") {
    return for_dots;
  }
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return Errc::access_denied;
  }
  return name.size() > NAME_MAX ? Errc::name_too_long : Errc::ok;
}

// Refuses values that no file can have.
Errc check_attributes(const NewAttributes& wanted) {
  for (const SetTime& time : {wanted.atime, wanted.mtime}) {
    if (time.how == SetTime::How::given && time.time.nanoseconds >= 1'000'000'000) {
      return Errc::invalid;
    }
  }
  return wanted.size > uint64_t{INT64_MAX} ? Errc::too_large : Errc::ok;
}

Errc check_new_file(const NewFile& wanted) {
  if (wanted.type == FileType::symlink) {
    if (wanted.target.size() >= PATH_MAX) {
      return Errc::name_too_long;
    }
    if (wanted.target.empty() || wanted.target.find('\0') != std::string::npos) {
      return Errc::invalid;
    }
  }
  return check_attributes(wanted.attributes);
}

// A client writes to a FIFO or a device by itself, so a read-only export does not forbid that.
bool is_written_by_server(const FileRef& file) {
  return !file.attributes || file.attributes->type == FileType::regular ||
         file.attributes->type == FileType::directory;
}

}  // namespace

Task<Errc> ExportCall::get_attributes(FileRef& file) {
  const Result<Attributes> attributes = co_await backend().get_attributes(*this, file.id);
  if (attributes) {
    file.attributes = *attributes;
  }
  co_return attributes.error();
}

Task<Errc> ExportCall::fail_with_attributes(FileRef& file, Errc cause) {
  const Errc status = co_await get_attributes(file);
  co_return failed(status) ? status : cause;
}

Task<Errc> ExportCall::fail_with_directory_attributes(FileRef& directory, Errc cause) {
  const Errc status = co_await fail_with_attributes(directory, cause);
  const bool is_other = directory.attributes && directory.attributes->type != FileType::directory;
  co_return is_other ? Errc::not_directory : status;
}

Task<Result<LookupResult>> ExportCall::lookup(FileRef& directory, const std::string& name) {
  if (const Errc fault = check_name(name, Errc::ok); failed(fault)) {
    co_return co_await fail_with_directory_attributes(directory, fault);
  }
  const Result<Found> found = co_await backend().lookup(*this, directory, name);
  if (found.error() == Errc::cross_device && export_->options().is_local_directory()) {
    co_return co_await lookup_nested(directory, name);
  }
  if (!found) {
    co_return found.error();
  }
  if (nested_ && name == ".." && directory.id == volume_->backend().root()) {
    co_return co_await leave_nested();
  }
  co_return reached(*found);
}

Task<bool> ExportCall::is_border(FileRef& directory, const std::string& name) {
  if (!export_->options().is_local_directory()) {
    co_return false;
  }
  const Result<Found> found = co_await backend().lookup(*this, directory, name);
  co_return found.error() == Errc::cross_device;
}

Task<Result<LookupResult>> ExportCall::lookup_to_mount(FileRef& directory,
                                                       const std::string& name) {
  // The caller's rights are tried first, since a file system may grant the caller more than the
  // server.
  const Result<LookupResult> as_caller = co_await lookup(directory, name);
  if (as_caller.error() != Errc::access_denied || identity_source_ != IdentitySource::auth_sys) {
    co_return as_caller;
  }
  Credentials callers_credentials = std::exchange(caller_, posix::own_credentials());
  const Result<LookupResult> as_server = co_await lookup(directory, name);
  caller_ = std::move(callers_credentials);
  co_return as_server;
}

Task<Result<uint32_t>> ExportCall::access(FileRef& file, uint32_t wanted) {
  const Result<uint32_t> granted = co_await backend().access(*this, file, wanted);
  if (granted && (caller_.guest || rule_->read_only) && is_written_by_server(file)) {
    co_return *granted & ~Right::changing;
  }
  co_return granted;
}

Task<Errc> ExportCall::set_attributes(FileRef& file, const NewAttributes& wanted,
                                      std::optional<Time> expected_ctime) {
  const Errc status = co_await prepare_change(file, check_attributes(wanted));
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().set_attributes(*this, file, wanted, expected_ctime);
}

Task<Errc> ExportCall::set_acls(FileRef& file, const NewAcls& wanted) {
  const bool is_valid = wanted.access.acl.is_valid() && wanted.defaults.acl.is_valid();
  if (!is_valid) {
    co_return co_await fail_with_attributes(file, Errc::invalid);
  }
  if (wanted.access.how == SetAcl::How::keep && wanted.defaults.how == SetAcl::How::keep) {
    co_return co_await get_attributes(file);
  }
  const Errc status = co_await recall(file.id);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().set_acls(*this, file, wanted);
}

Task<Result<Written>> ExportCall::write(FileRef& file, uint64_t offset, Bytes data,
                                        Stability stability) {
  const Errc status =
      co_await prepare_change(file, offset > INT64_MAX - data.size() ? Errc::too_large : Errc::ok);
  if (failed(status)) {
    co_return status;
  }
  const uint64_t verifier = volume_->write_verifier();
  const Result<size_t> count = co_await backend().write(*this, file, offset, data, stability);
  if (!count) {
    co_return count.error();
  }
  co_return Written{*count, verifier};
}

Task<Result<uint64_t>> ExportCall::flush(FileRef& file) {
  const Errc status = co_await backend().flush(*this, file);
  if (failed(status)) {
    co_return status;
  }
  co_return volume_->write_verifier();
}

Task<Result<std::optional<Found>>> ExportCall::create(FileRef& directory, const std::string& name,
                                                      const NewFile& wanted) {
  if (const Errc fault = check_name(name, Errc::exists); failed(fault)) {
    co_return co_await fail_with_directory_attributes(directory, fault);
  }
  if (const Errc fault = check_new_file(wanted); failed(fault)) {
    co_return co_await fail_with_directory_attributes(directory, fault);
  }
  if (wanted.if_exists == NewFile::IfExists::reuse && wanted.attributes.size) {
    const Errc status = co_await recall_by_name(directory, name);
    if (failed(status)) {
      co_return status;
    }
  }
  co_return co_await backend().create(*this, directory, name, wanted);
}

Task<Errc> ExportCall::remove(FileRef& directory, const std::string& name) {
  if (const Errc fault = check_name(name, Errc::invalid); failed(fault)) {
    co_return co_await fail_with_directory_attributes(directory, fault);
  }
  const Errc status = co_await recall_by_name(directory, name);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().remove(*this, directory, name);
}

Task<Errc> ExportCall::remove_directory(FileRef& directory, const std::string& name) {
  if (const Errc fault = check_name(name, Errc::invalid); failed(fault)) {
    co_return co_await fail_with_directory_attributes(directory, fault);
  }
  co_return co_await backend().remove_directory(*this, directory, name);
}

Task<Errc> ExportCall::rename(FileRef& from, const std::string& old_name, FileRef& to,
                              const std::string& new_name) {
  if (const Errc fault = check_name(old_name, Errc::invalid); failed(fault)) {
    co_return co_await fail_with_directory_attributes(from, fault);
  }
  if (const Errc fault = check_name(new_name, Errc::invalid); failed(fault)) {
    co_return co_await fail_with_directory_attributes(to, fault);
  }
  Errc status = co_await recall_by_name(from, old_name);
  if (!failed(status)) {
    status = co_await recall_by_name(to, new_name);
  }
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().rename(*this, from, old_name, to, new_name);
}

Task<Errc> ExportCall::link(FileRef& file, FileRef& directory, const std::string& name) {
  if (const Errc fault = check_name(name, Errc::exists); failed(fault)) {
    co_return co_await fail_with_directory_attributes(directory, fault);
  }
  const Errc status = co_await recall(file.id);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().link(*this, file, directory, name);
}

// The holder of a delegation takes shared locks without telling the server.
Task<Result<std::shared_ptr<StorageLocks>>> ExportCall::open_locks(FileRef& file, LockKind kind) {
  const Result<std::shared_ptr<StorageLocks>> storage =
      co_await backend().open_locks(*this, file, kind);
  // During the grace period the recall is skipped. A lock that is reclaimed then was already held
  // before the restart, so no delegation can conflict with it.
  if (storage && kind == LockKind::exclusive && !exports_->delegations().awaits_reclaims) {
    const Errc status = co_await recall(file.id);
    if (failed(status)) {
      co_return status;
    }
  }
  co_return storage;
}

}  // namespace rdmarpc::fs
