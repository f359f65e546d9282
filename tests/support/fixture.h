// A server with a program made for tests, and what tests need to wait for it.
#pragma once

#include <boost/test/unit_test.hpp>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "rdmarpc/client.h"
#include "rdmarpc/server.h"

namespace rdmarpc {

inline std::ostream& operator<<(std::ostream& out, Status::Code code) {
  return out << Status{.code = code}.message();
}

}  // namespace rdmarpc

namespace rdmarpc::test {

using Code = Status::Code;

/// Long enough for an emulated guest. Only a failing test waits it out.
inline constexpr std::chrono::seconds patience{120};

inline constexpr uint32_t program_number = 0x2fff0001;

template <class Arguments, class Results>
constexpr Procedure<Arguments, Results> procedure(uint32_t number, bool idempotent = true) {
  return {.program = program_number, .version = 1, .number = number, .idempotent = idempotent};
}

inline constexpr auto null = procedure<xdr::Void, xdr::Void>(0);

inline std::vector<std::byte> random_bytes(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::byte> bytes(size + 8);
  for (size_t i = 0; i < size; i += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[i], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

inline bool same(Bytes a, Bytes b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

/// Hands values from the library's threads to the test's.
template <class T>
class Mailbox {
 public:
  void put(T value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
    arrived_.notify_all();
  }

  T take() {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, patience, [&] { return !values_.empty(); })) {
      throw std::runtime_error("nothing arrived in the mailbox");
    }
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  size_t size() {
    const std::lock_guard lock(mutex_);
    return values_.size();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<T> values_;
};

/// For state that nothing announces, such as a counter.
template <class Condition>
bool eventually(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

/// Where to listen. The same tests run on each transport by changing this alone.
inline std::string listen_url() {
  const char* const chosen = std::getenv("RDMARPC_TEST_URL");
  Url url = Url::parse(chosen != nullptr ? chosen : "rdma+tcp://127.0.0.1");
  url.port = 0;
  return url.to_string();
}

struct Fixture {
  Fixture() {
    options.shards = 2;
    options.workers = 16;
    options.pool_budget = size_t{256} << 20;
    options.allow.push_back(Network::parse(Url::parse(listen_url()).host));
  }

  /// Call once `options` and `program` are as the test wants them.
  void serve() {
    server.emplace(options);
    server->add(std::move(program));
    url = server->listen(listen_url()).to_string();
  }

  /// Has the server put these calls in `held`, unanswered.
  template <class A, class R>
  void hold(const Procedure<A, R>& which) {
    program.add(which, [this](Call call, const A&) { held.put(std::move(call)); });
  }

  /// Starts a call whose status goes to `ended`.
  template <class A, class R>
  void start(const Caller& caller, const Procedure<A, R>& which,
             const std::type_identity_t<A>& arguments = {}, const CallOptions& how = {}) {
    caller.call_async(
        which, arguments, [this](const Result<R>& result) { ended.put(result.status().code); },
        how);
  }

  uint64_t counter(const char* name) const { return server->counters().at(name); }
  bool reaches(const char* name, uint64_t value) const {
    return eventually([&] { return counter(name) >= value; });
  }

  ServerOptions options;
  Program program{"test", program_number, 1};
  Mailbox<Call> held;
  Mailbox<Code> ended;
  std::optional<Server> server;
  std::string url;
};

}  // namespace rdmarpc::test
