// The operations on extended attributes, which are those of the kernel's `user.` namespace.
#include <sys/xattr.h>

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr std::string_view user_prefix = "user.";

std::string in_user_namespace(const std::string& name) { return std::string(user_prefix) + name; }

// `fill` is getxattr(2) or listxattr(2), with all but its buffer.
template <class Fill>
Errc read_xattr_bytes(const Operation& operation, const File& file, std::string& bytes, Fill fill) {
  return operation.as_caller([&] {
    Errc status = check_access(file.fd(), R_OK);
    status = failed(status) ? status : operation.check_guest(file, R_OK);
    if (failed(status)) {
      return status;
    }
    // The kernel clears as much memory as it is offered, so the first try is small.
    ssize_t size = -1;
    for (const size_t room : {size_t{512}, max_xattr_value}) {
      bytes.resize(room);
      size = fill(bytes.data(), room);
      if (size >= 0 || errno != ERANGE) {
        break;
      }
    }
    status = status_of(size);
    bytes.resize(std::max<ssize_t>(size, 0));
    return status;
  });
}

int write_xattr(const File& file, const NewXattr& wanted) {
  const ProcPath path(file.fd());
  const std::string name = in_user_namespace(wanted.name);
  if (!wanted.value) {
    return ::removexattr(path.c_str(), name.c_str());
  }
  const int flags = wanted.must_exist ? XATTR_REPLACE : wanted.must_be_new ? XATTR_CREATE : 0;
  const int result =
      ::setxattr(path.c_str(), name.c_str(), wanted.value->data(), wanted.value->size(), flags);
  errno = result < 0 && (errno == E2BIG || errno == ERANGE) ? EFBIG : errno;
  return result;
}

}  // namespace

Task<Result<std::string>> get_xattr(const Operation& operation, FileRef& ref,
                                    const std::string& name) {
  File file;
  std::string value;
  Errc status = co_await operation.open(ref, file);
  if (!failed(status)) {
    status = read_xattr_bytes(operation, file, value, [&](char* buffer, size_t room) {
      return ::getxattr(ProcPath(file.fd()).c_str(), in_user_namespace(name).c_str(), buffer, room);
    });
  }
  if (failed(status)) {
    co_return status;
  }
  co_return value;
}

Task<Result<std::vector<std::string>>> list_xattrs(const Operation& operation, FileRef& ref) {
  File file;
  std::string all;
  Errc status = co_await operation.open(ref, file);
  if (!failed(status)) {
    status = read_xattr_bytes(operation, file, all, [&](char* buffer, size_t room) {
      return ::listxattr(ProcPath(file.fd()).c_str(), buffer, room);
    });
  }
  if (failed(status)) {
    co_return status;
  }
  std::vector<std::string> names;
  for (size_t at = 0; at < all.size(); at += std::strlen(&all[at]) + 1) {
    if (const std::string_view name(&all[at]); name.starts_with(user_prefix)) {
      names.emplace_back(name.substr(user_prefix.size()));
    }
  }
  co_return names;
}

Task<Errc> set_xattr(const Operation& operation, FileRef& ref, const NewXattr& wanted) {
  File file;
  Errc status = co_await operation.open(ref, file, Use::change);
  if (failed(status)) {
    co_return status;
  }
  {
    AsyncMutex::Lock lock = co_await operation.lock(file, IfAbandoned::cancel);
    Change change(std::move(lock), file, ref);
    status = operation.as_caller([&] { return status_of(write_xattr(file, wanted)); });
    change.mark_unchanged_if(failed(status));
  }
  if (!failed(status)) {
    status = co_await operation.flush(file);
  }
  co_return status;
}

}  // namespace rdmarpc::fs::posix
