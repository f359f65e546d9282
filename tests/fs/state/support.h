#pragma once

#include "fs/state/lock_table.h"
#include "tests/fs/driver.h"

namespace rdmarpc::fs {

inline std::ostream& operator<<(std::ostream& out, LockStatus status) {
  return out << "LockStatus " << static_cast<int>(status);
}

namespace test {

inline constexpr std::chrono::seconds grace_period{90};

inline ClientId client_id(const char* host, std::string name = "one") {
  return {"nlm", std::move(name), Address::parse(host).value(),
          Address::parse("192.0.2.1").value()};
}

inline RangeLock reading(uint64_t first = 0, uint64_t last = UINT64_MAX) {
  return {LockKind::shared, {first, last}};
}

inline RangeLock writing(uint64_t first = 0, uint64_t last = UINT64_MAX) {
  return {LockKind::exclusive, {first, last}};
}

struct WithTable : nfs3::test::Scratch {
  WithTable() {
    set_log_level(LogLevel::off);
    restart();
  }
  ~WithTable() { set_log_level(LogLevel::warning); }

  void restart(const LockLimits& limits = {}) {
    table.reset();
    clients.reset();
    clients.emplace(state, grace_period);
    table.emplace(*clients, limits);
  }

  Claim claim(const char* host, uint32_t process = 0) {
    return {{clients->enroll(client_id(host)), process}};
  }

  LockStatus lock(const Claim& by, const RangeLock& wanted, const LockedFile& name = {"file"}) {
    return table->lock(name, by, wanted, nullptr);
  }

  std::optional<Clients> clients;
  std::optional<LockTable> table;
};

}  // namespace test
}  // namespace rdmarpc::fs
