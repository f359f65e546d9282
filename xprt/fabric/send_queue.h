// The SendQueue is the one owner of a connection's send slots and of its count of outstanding
// Reads.
//
// A chain is the queue's from submit() until take_finished() returns it. It takes as many slots as
// are free and waits, first in first out, until it gets the rest. While any chain waits, a
// signalled request is outstanding, so a completion is sure to come and free more.
#pragma once

#include "runtime/counters.h"
#include "xprt/fabric/chain.h"

namespace rdmarpc::xprt::fabric {

class SendQueue {
 public:
  explicit SendQueue(Counters& counters) : counters_(counters) {}

  void set_limits(const Limits& limits);
  /// At most this many chains may hold their buffers unsignalled. The default is 0.
  void set_max_unsignalled(size_t chains) { max_unsignalled_chains_ = chains; }
  /// Prepares for draining. From now on, expects_completion() stays true until all posted work has
  /// completed, even work that was posted unsignalled.
  void signal_all();

  /// Queues the chain, and posts nothing. Call set_limits() first, once the connection is
  /// established. After submit() or completed(), call flush(), and then take_finished() until it
  /// returns null.
  void submit(Chain& chain);
  /// Posts every request that has a slot, with one doorbell. Returns false if the connection is
  /// broken.
  bool flush(Endpoint& endpoint);
  void completed(uint32_t id);

  /// Returns a chain whose buffers are free again, or null.
  Chain* take_finished() { return finished_.empty() ? nullptr : &take_front(finished_); }
  /// Finishes every chain. The endpoint must be destroyed by now.
  void abandon();
  /// Frees the spare capacity of the list of unposted requests.
  void shrink() { unposted_ = std::vector(unposted_); }

  bool has_backlog() const { return !backlog_.empty(); }
  size_t backlog_size() const { return backlog_.size(); }
  size_t posted_count() const { return outstanding_.size(); }
  uint32_t used_slots() const { return depth_ - free_slots(); }
  bool has_unposted() const { return !unposted_.empty(); }
  bool expects_completion() const { return last_signalled_.slots != done_.slots; }

 private:
  /// These count the work requests and the Reads so far, modulo 65536. A request's id packs both
  /// counts, with that request included, so its completion tells how many slots and Reads are free
  /// again.
  struct Totals {
    uint16_t slots = 0;
    uint16_t reads = 0;

    uint32_t id() const { return uint32_t{reads} << 16 | slots; }
  };

  uint32_t free_slots() const { return depth_ - static_cast<uint16_t>(taken_.slots - done_.slots); }
  bool has_room_for(const Chain::Step& step) const;
  bool take_slots(Chain& chain);
  void take_slot(const Chain& chain, const Chain::Step& step);
  void all_slots_taken(Chain& chain);
  void signal_last();

  Counters& counters_;
  uint32_t depth_ = 0;
  uint32_t read_depth_ = 0;
  uint32_t max_inline_ = 0;
  size_t max_unsignalled_chains_ = 0;
  bool signal_all_ = false;

  Totals taken_;
  Totals last_signalled_;
  Totals done_;
  size_t unsignalled_chains_ = 0;

  std::vector<WorkRequest> unposted_;
  List<Chain> backlog_;
  /// The requests of these chains are in `unposted_`, and the chains finish once those are posted.
  List<Chain> inlined_;
  List<Chain> outstanding_;
  List<Chain> finished_;
};

}  // namespace rdmarpc::xprt::fabric
