// A fabric is RDMA cut down to reliable connections with Send, Read and Write.
//
// An Endpoint is one connection. It comes from a Listener or from Fabric::dial(), and has these
// steps:
//
//   open()      off the loop, may block     resolves the route, makes the queues
//   attach()    on the loop                 from here Events are called, on the loop
//   start()     on the loop                 accepts or connects; post Receives before it
//   detach()    on the loop                 no more Events; may be called from within one
//   destructor  off the loop, may block     after it, the fabric touches no posted buffer
//
// The owner may skip to the destructor after any step, except that attach() needs its detach().
// Posted work that has not completed by then never does: its buffers are the owner's again once the
// destructor has run. Events are never called from within an Endpoint's own functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rdmarpc/address.h"
#include "rdmarpc/options.h"
#include "rdmarpc/xdr.h"
#include "runtime/loop.h"
#include "runtime/memory/domain.h"

namespace rdmarpc::xprt::fabric {

/// A scatter/gather element. `key` is the lkey of the Region that holds the data. Inline Sends
/// ignore it, and so do fabrics that have no protection domain.
struct Sge {
  std::byte* data;
  uint32_t size;
  uint32_t key;
};

/// `bind` and `invalidate` act on a Window of this side, and have no elements.
enum class Opcode : uint8_t { send, send_invalidate, write, read, bind, invalidate };

/// Work requests on the send queue start and complete in order. An unsignalled request gives no
/// completion: it holds its slot and its buffers until a later signalled one completes.
struct WorkRequest {
  Opcode opcode = Opcode::send;
  bool signalled = false;
  /// A plain Send within Limits::max_inline may be inlined. Its buffers are then free again once
  /// posting returns. siw takes no inline send_invalidate.
  bool inlined = false;
  uint32_t id = 0;
  /// The list itself is copied by posting. No element is empty.
  std::span<const Sge> sges{};
  /// For a Read, a Write or a send_invalidate, this is the peer's rkey. To bind or invalidate a
  /// Window, it is that local Window's rkey.
  uint32_t rkey = 0;
  uint64_t offset = 0;
};

/// An empty Write moves nothing, and needs no RemoteRegion and no Receive. The peer should ignore
/// its rkey, but some iWARP adapters refuse 0.
constexpr WorkRequest empty_write(uint32_t id = 0) {
  return {.opcode = Opcode::write, .id = id, .rkey = 1};
}

/// Receives complete in the order posted.
struct ReceiveRequest {
  uint32_t id = 0;
  Sge sge{};
};

/// open() asks for queues of these sizes.
struct QueueSizes {
  uint32_t send = 0;
  uint32_t receive = 0;
};

/// open() got these limits, which are never more than was asked and may be much less.
struct Limits {
  QueueSizes queues;
  uint32_t max_sge = 1;
  uint32_t max_read_sge = 1;
  uint32_t max_inline = 0;
  /// This many Reads may be outstanding. The figure is final once the connection is established,
  /// and is 0 if the peer takes none.
  uint32_t read_depth = 0;
  /// This side is able to post send_invalidate.
  bool can_invalidate = false;
  /// The peer can invalidate this side's RemoteRegions.
  bool peer_can_invalidate = false;
  /// This side can make Windows, which the peer can always invalidate.
  bool has_windows = false;
  /// The queues themselves count about this much against RLIMIT_MEMLOCK.
  size_t queue_bytes = 0;
};

/// The peer of one Endpoint can reach a RemoteRegion's memory, until the region is destroyed or the
/// peer invalidates it. It must be destroyed on the loop, and before its Endpoint is. After the
/// region is destroyed, the fabric never touches its memory, even if the fabric must break the
/// connection to ensure that.
class RemoteRegion {
 public:
  enum class Access { remote_read, remote_write };

  virtual ~RemoteRegion() = default;
  virtual uint32_t rkey() const = 0;
  /// The peer names the first byte by this offset.
  virtual uint64_t offset() const = 0;
};

/// A Window lets the peer of one Endpoint reach a part of a Region, and costs no registration. It
/// is a type 2 memory window, and cycles through these steps:
///
///   Endpoint::prepare_bind()   on the loop, gives a new key
///   a `bind` of it    opens the Window, before any later request of the send queue starts
///   invalidation      by an `invalidate` that has completed, or by the peer: see Events
///
/// Only an open Window may be invalidated. A Window is destroyed off the loop, before its Endpoint
/// and before the Region that it is open on. If the Endpoint is still attached, the Window must be
/// closed first.
class Window {
 public:
  virtual ~Window() = default;
};

/// The peer addresses the first byte of a Window with this key and offset.
struct RemoteAddress {
  uint32_t rkey;
  uint64_t offset;
};

class Events {
 public:
  /// No completion comes before this event. Endpoint::private_data() and limits() are final now.
  virtual void established() = 0;
  virtual void received(uint32_t id, uint32_t size) = 0;
  /// The peer has closed a Window, with the message that the next received() reports. The owner
  /// must not detach in this event.
  virtual void invalidated(uint32_t /*rkey*/) {}
  /// A signalled request succeeded, and so did all before it.
  virtual void completed(uint32_t id) = 0;
  /// No event follows this one. `fault` is false for a plain disconnect and the flushes that follow
  /// one. `reason` names the cause and, for a failure to connect, the fix.
  virtual void closed(std::string reason, bool fault) = 0;

 protected:
  ~Events() = default;
};

class Endpoint {
 public:
  /// Disconnects, or rejects a request that was never answered.
  virtual ~Endpoint() = default;

  virtual Address peer_address() const = 0;
  /// The address is known once open() has returned.
  virtual Address local_address() const = 0;
  /// Names the device and port for reports, once established. The name is empty where there is no
  /// device.
  virtual std::pair<std::string, unsigned> device_port() const { return {}; }
  /// Returns the peer's private data: that of its request at once, or that of its answer once
  /// established or rejected.
  virtual Bytes private_data() const = 0;

  /// Returns the errno behind Events::closed(), or 0 if there is none.
  virtual int close_cause() const { return 0; }

  /// Refuses a request in place of open(). Neither this nor the destructor then blocks for long.
  virtual void reject(Bytes private_data) = 0;

  /// `loop` is the loop that attach() will use, and another thread is running it. Throws Error, as
  /// attach() does too.
  virtual void open(Loop& loop, QueueSizes sizes) = 0;
  /// Any thread may call this, to make open() stop waiting for the network. open() may then throw.
  virtual void cancel_open() {}
  virtual const Limits& limits() const = 0;
  /// Returns where buffers must be registered, or null if any memory will do. Endpoints share a
  /// domain only if no peer can reach memory in it, RemoteRegions aside.
  virtual std::shared_ptr<MemoryDomain> domain() const = 0;

  virtual void attach(Events& events) = 0;
  /// Accepts or connects. The caller must enforce its own timeout on the handshake.
  virtual void start(Bytes private_data) = 0;
  virtual void detach() = 0;
  /// Call this when the connection closes on a fault. The destructor then does not wait for the
  /// peer to receive the data that is still queued.
  virtual void abandon_output() {}

  /// Frees the memory that an idle connection does not need. Returns true if the caller may now
  /// give the physical pages of the posted buffers back to the kernel. The buffers must stay
  /// mapped, since they remain posted. On verbs it always returns false.
  virtual bool trim() { return false; }

  /// Each posts a prefix of the requests, with one doorbell, and returns its length. A short count
  /// means that the connection is broken. A WorkRequest needs an established connection, and a
  /// ReceiveRequest does not.
  virtual size_t post(std::span<const WorkRequest> requests) = 0;
  virtual size_t post(std::span<const ReceiveRequest> requests) = 0;

  /// `memory` is not empty and need not be registered. Throws Error.
  virtual std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access) = 0;

  // These two need Limits::has_windows.

  /// This is called off the loop, once open() has returned. Throws Error.
  virtual std::unique_ptr<Window> make_window() { std::abort(); }
  /// Readies a closed Window for the `bind` that must follow. `memory` is not empty, and lies in
  /// `region`, which was registered for Use::windows. A key recurs after 256 uses of its Window.
  virtual RemoteAddress prepare_bind(Window& /*window*/, const Region& /*region*/, Bytes /*memory*/,
                                     RemoteRegion::Access /*access*/) {
    std::abort();
  }
};

/// These functions are called on the listener's loop. None of them destroys the Listener.
class ListenerEvents {
 public:
  /// The fabric asks this first, and on false refuses the peer as cheaply as it can.
  virtual bool allows(const Address& peer) = 0;
  /// A connection request has arrived. The Endpoint is tied to no thread yet, and may outlive the
  /// Listener.
  virtual void requested(std::unique_ptr<Endpoint> endpoint) = 0;
  /// The fabric itself refused a peer: a malformed or late handshake, say.
  virtual void refused(const Address& peer, std::string_view reason) = 0;
  /// The device or the address has gone or moved. The owner makes a new Listener.
  virtual void lost(std::string reason) = 0;

 protected:
  ~ListenerEvents() = default;
};

/// A Listener is made and destroyed on its loop, which carries no calls, so both may block briefly.
class Listener {
 public:
  virtual ~Listener() = default;
  /// The address has the port that was really bound.
  virtual Address address() const = 0;
  /// Returns the most that Limits::queue_bytes will be for its connections. Throws Error.
  virtual size_t queue_bytes(QueueSizes /*sizes*/) const { return 0; }
  /// Returns the NUMA nodes of the devices that it listens on, as far as the system knows them.
  virtual std::vector<unsigned> numa_nodes() const { return {}; }
};

/// Any thread may use a Fabric.
class Fabric {
 public:
  virtual ~Fabric() = default;

  /// Tells whether registered memory counts against RLIMIT_MEMLOCK.
  virtual bool locks_memory() const = 0;

  /// Throws AddressUnavailable if the address or device may yet appear, and otherwise Error.
  virtual std::unique_ptr<Listener> listen(Loop& loop, const Address& address, unsigned backlog,
                                           const TransportOptions& options,
                                           ListenerEvents& events) = 0;

  /// Dialling neither blocks nor fails, since the work is left to open().
  virtual std::unique_ptr<Endpoint> dial(const Address& peer, const std::optional<Address>& source,
                                         const TransportOptions& options) = 0;
};

/// The verbs fabric uses rdma-core's devices.
std::shared_ptr<Fabric> make_verbs_fabric();
/// The iWARP fabric speaks MPA, DDP and RDMAP on a TCP socket.
std::shared_ptr<Fabric> make_iwarp_fabric();

}  // namespace rdmarpc::xprt::fabric
