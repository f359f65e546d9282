// NFS versions 4.1 and 4.2 (RFC 8881 and RFC 7862) for the exports of an nfs::Service. It is in
// librdmarpc-nfs, and docs/nfs4.md describes what it does.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/nfs.h"

namespace rdmarpc::nfs4 {
struct OperationReport;
}

namespace rdmarpc::nfs {

struct Version4Options {
  /// `state_directory` and `grace_period` are as in LockOptions. If the Service has a LockManager
  /// too, both must be given the same values.
  std::string state_directory{};
  /// This is also the lease time, rounded down to whole seconds and at least 1 s.
  std::chrono::milliseconds grace_period{90'000};
  /// Owners that clients give as NAME@DOMAIN must have this domain. The default is that of the
  /// host's name, or else "localdomain".
  std::string id_domain{};
  /// Tell clients the names of owners, and not their numbers.
  bool named_owners = false;
};

struct ClientEntry {
  /// It is unique until the server restarts.
  uint64_t number = 0;
  Address address;
  /// The client chose this name, and nothing has checked it.
  std::string name;
  uint32_t minor_version = 0;
  std::chrono::milliseconds silent_for{};
  /// Its lease has run out, so its state gives way to whatever conflicts with it.
  bool is_expired = false;
  bool has_backchannel = false;
  size_t sessions = 0;
  size_t opens = 0;
  size_t lock_owners = 0;
  size_t delegations = 0;
};

/// An open, a lock owner's stateid, or a delegation.
struct StateEntry {
  enum class Kind { open, lock, delegation };

  Kind kind = Kind::open;
  std::string export_path;
  /// The path below the export, or "inode N" if the path is not known.
  std::string file;
  /// These are an open's share access and share deny, as fs::Permission bits.
  unsigned access = 0;
  unsigned deny = 0;
};

/// All functions may be used from any thread except a shard's.
class Version4 {
 public:
  /// Adds the program to the server. If the records of clients cannot be opened, it logs why and
  /// keeps trying, and until then new clients fall back to version 3. Throws Error.
  Version4(const Service& service, Server& server, Version4Options options = {});
  /// After destruction, clients are told to wait. They can reclaim their state from the next
  /// server.
  ~Version4();
  Version4(const Version4&) = delete;
  Version4& operator=(const Version4&) = delete;

  /// Says why version 4 is not served, and how to fix that. The text is empty while version 4 is
  /// served.
  std::string obstacle() const;

  /// Lists the confirmed clients, sorted by ClientEntry::number.
  std::vector<ClientEntry> clients() const;
  /// At most `limit` states of a client, or nothing if there is no such client.
  std::optional<std::vector<StateEntry>> states(uint64_t client, size_t limit) const;
  /// Ends a client as if its lease had run out and another wanted its state. It returns false if
  /// there is no such client, and may block for a few seconds.
  bool expire(uint64_t client);

  /// Not part of the API.
  std::vector<nfs4::OperationReport> operations() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc::nfs
