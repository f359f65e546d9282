#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

namespace rdmarpc {

/// Set-up failed. what() is one line that names the cause and, where there is one, the fix.
/// Calls end with a Status instead, and only reading the Result of a failed call throws an Error.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& what, int cause = 0) : runtime_error(what), cause_(cause) {}

  /// The errno behind it, or 0 if there is none.
  int cause() const noexcept { return cause_; }

 private:
  int cause_;
};

/// A URL, network or option that is wrong as written.
class InvalidArgument : public Error {
 public:
  explicit InvalidArgument(const std::string& what) : Error(what, EINVAL) {}
};

}  // namespace rdmarpc
