#pragma once

#include <stdexcept>

namespace rdmarpc {

/// Set-up failed. what() is one line that names the cause and, where there is one, the fix.
/// The data path never throws it: calls end with a Status.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A URL, network or option that is wrong as written.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

}  // namespace rdmarpc
