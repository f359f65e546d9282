// Which clients have been promised that a file will not change, and which changes are under way. A
// file's delegations and other clients' changes to the file exclude each other. Nothing here
// blocks, and any thread may use it.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

namespace rdmarpc::fs {

class Delegations : public std::enable_shared_from_this<Delegations> {
 public:
  using Clock = std::chrono::steady_clock;

  /// This key is the same through every export that reaches the file.
  struct File {
    uint64_t storage_domain = 0;
    uint64_t inode = 0;

    auto operator<=>(const File& other) const = default;
  };

  /// Names a client. 0 stands for callers that can hold no delegation.
  using Holder = uint64_t;
  /// Asks the holder to return its delegation. It runs once, without a lock, and must not block.
  using Recall = std::function<void()>;
  /// No delegation of the file is granted while this lives.
  using Change = std::shared_ptr<void>;

  /// A file is not delegated for this long after a recall, so that readers cannot starve a change.
  static constexpr std::chrono::seconds pause_after_recall{30};

  /// If other clients hold delegations of the file, this recalls the delegations and returns null.
  Change begin_change(const File& file, Holder changer);
  /// Returns false if the file is being changed, or was recalled lately. A reclaim is always
  /// granted.
  bool grant(const File& file, Holder holder, const Recall& recall, bool is_reclaim);
  void end(const File& file, Holder holder);

  /// Whether any export of a local directory has had delegations. Changes through every local
  /// export must then recall delegations, since exports can overlap.
  std::atomic<bool> covers_local_files{false};
  /// Clients may still reclaim delegations from before a restart, so nothing may change.
  std::atomic<bool> awaits_reclaims{false};

 private:
  struct Entry {
    /// A Recall is empty once it has run.
    std::map<Holder, Recall> holders;
    size_t changes = 0;
  };

  struct Pause {
    File file;
    Clock::time_point until;
  };

  struct Stripe {
    std::mutex mutex;
    std::map<File, Entry> files;
    /// Files may share an element. The pause of one then ends early, until its next recall.
    std::array<Pause, 251> pauses{};

    Pause& pause_of(const File& file) { return pauses[file.inode % pauses.size()]; }
    void erase_if_unused(const File& file);
  };

  Stripe& stripe_of(const File& file) { return stripes_[file.inode % stripes_.size()]; }

  std::array<Stripe, 16> stripes_;
};

}  // namespace rdmarpc::fs
