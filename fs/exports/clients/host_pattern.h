#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "rdmarpc/address.h"

namespace rdmarpc::fs {

/// Which hosts a rule is for, in one of the forms of exports(5).
class HostPattern {
 public:
  /// A host that matches several patterns takes the one whose kind comes first here.
  enum class Kind { host, network, wildcard, netgroup, anyone };

  struct Match {
    enum class Result { no, yes, awaited, resolver_failed };

    Result result = Result::no;
    /// When the look-up that is awaited began.
    std::chrono::steady_clock::time_point since{};
  };

  /// Looks no name up. Throws InvalidArgument.
  static HostPattern parse(std::string_view text);

  Kind kind() const { return kind_; }
  /// Patterns that differ only in spelling have the same text.
  const std::string& text() const { return text_; }
  /// Only an address or a network has one.
  const std::optional<Network>& network() const { return network_; }
  bool needs_lookup() const { return needs_lookup_; }

  /// Never blocks, and starts the look-ups that it lacks.
  Match match(const Address& address) const;
  /// Starts the look-ups that are the same for every client.
  void prefetch() const;

 private:
  HostPattern(Kind kind, std::string text, bool needs_lookup, std::optional<Network> network = {})
      : kind_(kind), text_(std::move(text)), needs_lookup_(needs_lookup), network_(network) {}

  Match match_wildcard(const std::string& address) const;
  Match match_netgroup(const std::string& address) const;

  Kind kind_;
  std::string text_;
  bool needs_lookup_;
  std::optional<Network> network_;
};

/// The pattern for an entry of an allow list, where a network of one address is a single host.
std::string pattern_for(const Network& network);

}  // namespace rdmarpc::fs
