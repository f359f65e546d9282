#pragma once

#include <array>
#include <chrono>
#include <map>
#include <shared_mutex>
#include <vector>

#include "fs/exports/clients/host_pattern.h"
#include "rdmarpc/fs/export.h"

namespace rdmarpc::fs {

/// Every rule that admits someone, those for `allow` included, in the order in which they are
/// tried. Throws InvalidArgument.
std::vector<ClientRule> rules_in_order(const ExportOptions& options);

/// The result of matching one address against an export's rules.
struct Verdict {
  /// The ClientTable owns the rule. There is none if the client is refused, or if that is not
  /// known.
  const ClientRule* rule = nullptr;
  /// A pattern on which the verdict depends, and which cannot be matched now.
  const HostPattern* undecided = nullptr;
  /// When the look-up for `undecided` began. If it has failed, this is long ago.
  std::chrono::steady_clock::time_point since{};
};

/// Finds the rule of an export for a client. No function blocks, and any thread may call them.
class ClientTable {
 public:
  /// Throws InvalidArgument.
  explicit ClientTable(const ExportOptions& options);

  Verdict judge(const Address& client) const;
  /// Starts the look-ups that are the same for every client.
  void prefetch() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    HostPattern pattern;
    /// Hosts that are denied have no rule.
    const ClientRule* rule;
  };

  /// `is_final` says whether no answer that is awaited could change the verdict.
  Verdict match(const Address& client, bool& is_final) const;

  const std::vector<ClientRule> rules_;
  /// The first one that matches decides.
  std::vector<Entry> entries_;
  /// Whether matching costs more than remembering its results.
  bool remembers_ = false;

  mutable std::shared_mutex mutex_;
  mutable std::map<std::array<uint8_t, 16>, const ClientRule*> remembered_;
  mutable Clock::time_point forget_at_;
};

}  // namespace rdmarpc::fs
