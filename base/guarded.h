#pragma once

#include <cxxabi.h>

#include <new>

#include "rdmarpc/error.h"

namespace rdmarpc {

/// Runs code that may be a user's. Whatever that throws goes to `failed(const Error&)`, except
/// the unwinding of a thread that is cancelled or exits, which must not be stopped.
template <class Body, class Failed>
auto guarded(Body body, Failed failed) -> decltype(body()) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (const Error& error) {
    return failed(error);
  } catch (const std::bad_alloc&) {
    return failed(Error("out of memory", ENOMEM));
  } catch (const std::exception& error) {
    return failed(Error(error.what()));
  } catch (...) {
    return failed(Error("an exception that is not a std::exception"));
  }
}

}  // namespace rdmarpc
