// A fabric in memory, stricter than hardware. Whatever fabric.h forbids, and whatever would be an
// error on some device, is reported to Scheduler::violation().
//
// Each MemoryFabric is one host's device, and a Switch joins them. The Scheduler outlives the
// Switch, the Switch its fabrics, and a fabric all that it made.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "tests/xprt/fabric/memory/scheduler.h"
#include "xprt/fabric/fabric.h"

namespace rdmarpc::sim {

namespace fabric = xprt::fabric;

class Domain;
class MemoryEndpoint;
class MemoryListener;

enum class MemoryRules {
  roce,          ///< One domain, which no peer can reach.
  iwarp_device,  ///< A domain per connection. A Read has one sink, which its peer can write.
  unregistered,  ///< No domain, as in our own iWARP.
};

/// Each strikes once in so many chances, or never if 0.
struct Faults {
  uint32_t open = 0;
  uint32_t registration = 0;
  uint32_t expose = 0;
  /// Only part of a chain, or none of it, is posted.
  uint32_t post = 0;
  /// The connection breaks, in place of any step of its handshake or its work.
  uint32_t link = 0;
};

struct Device {
  /// The usual limits of such a device.
  static Device with(MemoryRules rules);

  MemoryRules rules = MemoryRules::roce;
  /// The most that open() grants.
  fabric::Limits limits;
  Faults faults;
  /// Registration fails past this many bytes.
  size_t lockable = SIZE_MAX;
  /// What it does wrong to a peer is on purpose, and only breaks the connection.
  bool misbehaves = false;
};

struct FabricCounters {
  // Totals.
  uint64_t send_doorbells = 0;
  uint64_t receive_doorbells = 0;
  uint64_t sends = 0;
  uint64_t writes = 0;
  uint64_t reads = 0;
  uint64_t signalled = 0;
  uint64_t invalidations = 0;
  uint64_t registrations = 0;
  /// Each stands for a registration on a device.
  uint64_t exposures = 0;
  uint64_t binds = 0;
  uint64_t local_invalidations = 0;
  uint64_t opens = 0;
  uint64_t faults = 0;
  /// Sends that arrived after a delay.
  uint64_t late_sends = 0;
  // What is alive now.
  size_t endpoints = 0;
  size_t regions = 0;
  size_t registered_bytes = 0;
  /// This includes the open windows.
  size_t remote_regions = 0;
  size_t windows = 0;
};

struct Switch {
  explicit Switch(Scheduler& its_scheduler) : scheduler(its_scheduler) {}

  Scheduler& scheduler;
  std::map<uint16_t, MemoryListener*> listeners;
  /// Connection requests from this host vanish.
  std::optional<std::string> unreachable_host;
  uint16_t next_port = 32768;
  /// Never reused, so that a stale key is always caught.
  uint32_t next_key = 0x100;
  uint8_t next_poison = 0;
  /// Inside Endpoint::post(), whose allocations a real device would not make.
  bool posting = false;
};

/// What a test can see of, and do to, one end of a connection.
class Probe {
 public:
  /// Fails the connection, as a pulled cable does.
  virtual void sever() = 0;
  /// While stalled it takes nothing from its peer, not even the end of the handshake.
  virtual void stall(bool stalled) = 0;
  /// While delayed, an established end hears nothing from its peer, not even of its end. Sends
  /// complete there all the same, and arrive afterwards even if the peer is long gone.
  virtual void delay(bool delayed) = 0;
  virtual bool is_delayed() const = 0;
  /// It takes Read requests and never answers.
  virtual void ignore_reads() = 0;
  virtual size_t posted_receives() const = 0;
  virtual size_t slots_in_use() const = 0;
  /// Null if there is none yet, or no longer.
  virtual Probe* other_end() const = 0;

 protected:
  ~Probe() = default;
};

/// `endpoint` is a MemoryFabric's.
Probe& probe(fabric::Endpoint& endpoint);

class MemoryFabric final : public fabric::Fabric {
 public:
  MemoryFabric(Switch& network, const Device& device);
  /// Anything that it made and that is still alive is a violation.
  ~MemoryFabric() override;

  bool locks_memory() const override { return false; }
  std::unique_ptr<fabric::Listener> listen(Loop& loop, const Address& address, unsigned backlog,
                                           const TransportOptions& options,
                                           fabric::ListenerEvents& events) override;
  std::unique_ptr<fabric::Endpoint> dial(const Address& peer, const std::optional<Address>& source,
                                         const TransportOptions& options) override;

  /// Changes apply to what happens next.
  Device& device() { return device_; }
  const FabricCounters& counters() const { return counters_; }
  /// Its endpoints, oldest first.
  const std::vector<Probe*>& probes() const { return probes_; }

  /// Unplugging loses the listeners and fails the connections.
  void set_plugged(bool plugged);

  /// Sees each request that goes on a send queue.
  std::function<void(const fabric::WorkRequest&)> on_post;
  std::function<void(Bytes)> on_registration;

 private:
  friend Domain;
  friend MemoryEndpoint;
  friend MemoryListener;
  struct Registration {
    size_t size;
    const Domain* domain;
    bool remotely_writable;
  };

  Scheduler& scheduler() const { return network_.scheduler; }
  bool strikes(uint32_t fault);
  void check_may_block(const char* what) const;
  std::shared_ptr<Domain> domain_for_endpoint();

  Switch& network_;
  Device device_;
  FabricCounters counters_;
  std::vector<Probe*> probes_;
  std::weak_ptr<Domain> shared_domain_;
  std::multimap<const std::byte*, Registration> registrations_;
  bool plugged_ = true;
};

}  // namespace rdmarpc::sim
