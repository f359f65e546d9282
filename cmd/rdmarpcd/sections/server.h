// The settings of the RPC server itself, whatever it serves.
#pragma once

#include <span>
#include <vector>

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/log.h"
#include "rdmarpc/server.h"

namespace rdmarpc::cmd {

/// Where the server listens, and who may connect.
struct ServingSection {
  Entries<Url> listen;
  ListenOptions listener;
  /// This list has none of `revoked`.
  Entries<Network> allow;
  /// An operator took these off `allow`, and they do not count in an export's options either. They
  /// have no key, so that a reload cannot bring them back.
  std::vector<Network> revoked;
  Entries<Network> deny;
  /// The networks that were allowed while NFS was served or forwarded, and so may have mounts. The
  /// list has no key either.
  std::vector<Network> ever_allowed;
  LogLevel log_level = LogLevel::info;

  KeyGroup key_group();

  /// Says whether any entry of `allow` is a built-in default, rather than one that the user gave.
  bool allow_has_default() const;
  std::vector<Network> unrevoked(std::vector<Network> networks) const;
  /// Moves the network from `allow`, if it is there, to `revoked`.
  void revoke(const Network& network);
  /// Takes the network off `revoked`, and does not add it to `allow`.
  void end_revocation(const Network& network);
};

/// Threads, memory and limits.
struct ResourceSection {
  /// Config::server_options() fills in `allow` and `transport`.
  ServerOptions server;

  KeyGroup key_group();
};

struct TransportSection {
  TransportOptions transport;

  KeyGroup key_group();
};

bool has_network(std::span<const Network> networks, const Network& network);

}  // namespace rdmarpc::cmd
