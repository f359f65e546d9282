// What is checked before the operations on holes, copies and extended attributes reach a back end.
#include "fs/exports/export_call.h"

namespace rdmarpc::fs {
namespace {

Errc check_range(uint64_t offset, uint64_t length) {
  return offset > INT64_MAX || length > INT64_MAX - offset ? Errc::too_large : Errc::ok;
}

Errc check_copy_range(const CopyRange& range) {
  return failed(check_range(range.from, range.count)) ? Errc::invalid
                                                      : check_range(range.to, range.count);
}

Errc check_xattr_name(const std::string& name) {
  if (name.empty() || name.find('\0') != std::string::npos) {
    return Errc::invalid;
  }
  return name.size() > max_xattr_name ? Errc::name_too_long : Errc::ok;
}

}  // namespace

Task<Errc> ExportCall::prepare_change(FileRef& file, Errc fault) {
  if (failed(fault)) {
    co_return co_await fail_with_attributes(file, fault);
  }
  co_return co_await recall(file.id);
}

Task<Result<std::shared_ptr<FileHold>>> ExportCall::hold(FileRef& file) {
  const Errc status = co_await backend().hold(*this, file);
  if (failed(status)) {
    co_return status;
  }
  co_return std::make_shared<FileHold>(volume_->weak_backend(), file.id);
}

Task<Result<uint64_t>> ExportCall::seek(FileRef& file, uint64_t offset, Content wanted) {
  if (offset > INT64_MAX) {
    co_return co_await fail_with_attributes(file, Errc::no_address);
  }
  co_return co_await backend().seek(*this, file, offset, wanted);
}

Task<Errc> ExportCall::fallocate(FileRef& file, uint64_t offset, uint64_t length, Content wanted) {
  const Errc status =
      co_await prepare_change(file, length == 0 ? Errc::invalid : check_range(offset, length));
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().fallocate(*this, file, offset, length, wanted);
}

Task<Result<Written>> ExportCall::copy(FileRef& from, FileRef& to, const CopyRange& range) {
  const Errc status = co_await prepare_change(to, check_copy_range(range));
  if (failed(status)) {
    co_return status;
  }
  const uint64_t verifier = volume_->write_verifier();
  const Result<size_t> count = co_await backend().copy(*this, from, to, range);
  if (!count) {
    co_return count.error();
  }
  co_return Written{*count, verifier};
}

Task<Errc> ExportCall::clone(FileRef& from, FileRef& to, const CopyRange& range) {
  const Errc status = co_await prepare_change(to, check_copy_range(range));
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().clone(*this, from, to, range);
}

Task<Result<std::string>> ExportCall::get_xattr(FileRef& file, const std::string& name) {
  if (const Errc fault = check_xattr_name(name); failed(fault)) {
    co_return co_await fail_with_attributes(file, fault);
  }
  co_return co_await backend().get_xattr(*this, file, name);
}

Task<Errc> ExportCall::set_xattr(FileRef& file, const NewXattr& wanted) {
  const bool is_too_large = wanted.value && wanted.value->size() > max_xattr_value;
  const Errc status =
      co_await prepare_change(file, is_too_large ? Errc::too_large : check_xattr_name(wanted.name));
  if (failed(status)) {
    co_return status;
  }
  co_return co_await backend().set_xattr(*this, file, wanted);
}

}  // namespace rdmarpc::fs
