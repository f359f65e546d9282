// What the state directory remembers of clients, so that they can reclaim their locks after a
// restart. docs/internals/locks.md has the format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "rdmarpc/address.h"

namespace rdmarpc::fs {

struct ClientId {
  /// One word, such as "nlm".
  std::string protocol;
  /// What the client calls itself. Nothing has checked it.
  std::string name;
  /// Neither address has a port.
  Address address;
  Address server_address;

  bool operator==(const ClientId& other) const = default;
};

std::string to_record(const ClientId& client);
std::optional<ClientId> from_record(std::string_view text);

/// Every function may block, and throws Error. Its changes are on stable storage when it returns.
class ClientRecords {
 public:
  /// Makes the folder if need be, and keeps other daemons out of it.
  explicit ClientRecords(const std::string& state_directory);

  /// An odd number that no earlier start had.
  uint32_t take_start_number();
  /// Random text, which is made at the first use.
  std::string server_id();
  std::vector<ClientId> read() const;
  void add(const ClientId& client);
  void remove(const std::vector<ClientId>& clients);

 private:
  std::optional<std::string> read_file(const std::string& name) const;
  void write_file(const std::string& name, std::string_view text);
  [[noreturn]] void fail(std::string_view action, std::string_view name = {}) const;
  [[noreturn]] void reject(std::string_view name) const;

  const std::string path_;
  Fd folder_;
};

}  // namespace rdmarpc::fs
