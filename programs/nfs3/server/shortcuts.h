// Lets a shard answer a GETATTR or READ by itself, when a worker has just answered the same caller
// about the same file and nothing can wait for a disk.
//
// A shard may own no file, since letting go of one can block. So a permit only borrows its Node's
// descriptors, and the Node takes its permits back before it closes them. Workers wait for shards
// to leave a slot. A shard never waits: it finds the slot closed, and sends the call to a worker.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "programs/nfs3/protocol.h"
#include "programs/nfs3/server/local.h"
#include "rdmarpc/call.h"

namespace rdmarpc::nfs3 {

using Clock = std::chrono::steady_clock;

class Shortcuts : public std::enable_shared_from_this<Shortcuts> {
 public:
  /// What a worker found. It holds for as long as the file's ctime, mode and owners stay the same.
  struct Permit {
    /// Shortcuts::epoch() from before the export's rules were looked at.
    uint64_t epoch = 0;
    Clock::time_point expiry;
    uint64_t fsid = 0;
    int fd = -1;
    /// For READ, with the flags of preadv2 that keep it from waiting.
    Clock::time_point read_expiry{};
    int reader = -1;
    int read_flags = 0;
  };

  /// The part of a Node that takes its permits back.
  class Anchor {
   public:
    Anchor() = default;
    ~Anchor();
    Anchor(const Anchor&) = delete;
    Anchor& operator=(const Anchor&) = delete;

   private:
    friend Shortcuts;
    std::shared_ptr<Shortcuts> owner_;
    std::vector<size_t> slots_;
  };

  uint64_t epoch() const { return epoch_; }
  /// To be called after any change to who may use what.
  void revoke_all() { ++epoch_; }

  /// On a worker, for the connection and the credential of `call`.
  void grant(const Call& call, const Handle& handle, const FileStat& stat, const Permit& permit,
             Anchor& anchor);

  /// On a shard. Each answers the call and returns true, or leaves it for a worker.
  bool getattr(Call& call);
  bool read(Call& call, uint32_t transfer_size);

 private:
  struct Key {
    Key() = default;
    Key(const Call& call, const Handle& handle);
    bool operator==(const Key& other) const = default;
    size_t slot() const;

    uint64_t peer = 0;
    bool has_ids = false;
    uint32_t uid = 0;
    uint32_t gid = 0;
    uint32_t group_count = 0;
    decltype(AuthSys::gids) groups{};
    Handle file;
  };

  struct Version {
    Version() = default;
    explicit Version(const FileStat& stat);
    bool operator==(const Version& other) const = default;

    int64_t ctime = 0;
    uint32_t mode = 0;
    uint32_t uid = 0;
    uint32_t gid = 0;
    uint32_t links = 0;
  };

  struct alignas(64) Slot {
    enum class State : uint8_t { closed, open, in_use };

    /// Returns once no shard is in it.
    void close();

    std::atomic<State> state{State::closed};
    Key key;
    Version version;
    Permit permit;
    Anchor* anchor = nullptr;
  };

  static constexpr size_t slot_count = 2048;

  template <class Use>
  bool with_permit(const Call& call, const Handle& handle, Clock::time_point Permit::* limit,
                   Use use);

  std::atomic<uint64_t> epoch_{0};
  std::mutex mutex_;  ///< Keeps workers apart, and guards every Anchor.
  std::vector<Slot> slots_ = std::vector<Slot>(slot_count);
};

}  // namespace rdmarpc::nfs3
