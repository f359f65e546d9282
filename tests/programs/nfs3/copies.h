// What the tests of the NFS client share.
#pragma once

#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define CHECK_FAILS(statement, words)                              \
  do {                                                             \
    const std::string message = error_of([&] { statement; });      \
    BOOST_TEST(message.find(words) != std::string::npos, message); \
  } while (false)

inline std::string random_text(size_t size) {
  return text(rdmarpc::test::random_bytes(size, size));
}

}  // namespace rdmarpc::nfs3::test
