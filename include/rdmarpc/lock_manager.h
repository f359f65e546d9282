// Locks for the exports of an nfs::Service: NLM version 4 with NSM. It is in librdmarpc-nfs, and
// docs/locks.md describes what it does.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/fs/locks.h"
#include "rdmarpc/nfs.h"

namespace rdmarpc::nfs {

struct LockOptions {
  /// Holds the records of clients, and must exist by the first offer(). The default is
  /// fs::default_state_directory().
  std::string state_directory{};
  /// For this long after a restart, clients reclaim their locks and nobody gets new ones.
  std::chrono::milliseconds grace_period{90'000};
  /// The port of clients' portmappers and of the server's own. With any port but 111, the host's
  /// rpcbind is not used.
  uint16_t portmapper_port = 111;
  /// The server has a Version4, so its own portmapper lists NFS version 4 beside version 3.
  bool lists_version_4 = false;
};

/// A lock, a request that waits for one, or a share reservation.
struct LockEntry {
  enum class State { held, waiting, share };

  Address client;
  /// The client chose this name and number, and nothing has checked them.
  std::string client_name;
  uint32_t owner = 0;
  std::string export_path;
  uint64_t inode = 0;
  /// This is empty if the back end does not know the file's path.
  std::string path;
  State state = State::held;
  fs::RangeLock lock{};
  /// These are a share reservation's access and deny modes, as fs::Permission bits.
  unsigned access = 0;
  unsigned deny = 0;
};

struct LockReport {
  std::vector<LockEntry> entries;
  /// The total includes the entries that the limit left out.
  size_t total = 0;
  /// Why clients cannot have locks, with the fix. It is empty if they can.
  std::string obstacle;
  std::chrono::milliseconds grace_left{};
  /// The clients that have records.
  std::vector<Address> clients;
};

/// All functions may be used from any thread except a shard's. Those that change something may
/// block for a few seconds.
class LockManager {
 public:
  /// Adds NLM and NSM to the server, which must outlive this. Until the first offer() or
  /// withdraw(), clients are told to ask again. Throws Error.
  LockManager(const Service& service, Server& server, LockOptions options = {});
  /// Calls withdraw(). Locks that are held can be reclaimed from the next LockManager.
  ~LockManager();
  LockManager(const LockManager&) = delete;
  LockManager& operator=(const LockManager&) = delete;

  /// Lets clients find the lock manager on these listeners of the server, as Server::listen()
  /// returned them. Call it again after a change to the listeners or to the allow list. A failure
  /// is logged, and the attempt is repeated in the background.
  void offer(const std::vector<Url>& listeners);
  /// Clients no longer find the lock manager, but their locks stay. obstacle() then returns `why`.
  void withdraw(std::string why);

  /// Why a client that mounts this address of the server cannot have locks, or nothing.
  std::string obstacle(const Address& server_address) const;
  /// Lists at most `limit` entries, and only those of `client` if it is given.
  LockReport report(const std::optional<Address>& client, size_t limit) const;
  /// Ends the locks of a client that is dead, and its right to reclaim. The client is not told.
  /// Returns the number of entries, or nothing if there is no record of the client. Throws Error.
  std::optional<size_t> release(const Address& client);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc::nfs
