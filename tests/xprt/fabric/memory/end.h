// A test's own end of a connection, on any fabric: it records events and owns its memory.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "xprt/fabric/fabric.h"

namespace rdmarpc::sim {

namespace fabric = xprt::fabric;
using Data = std::vector<std::byte>;

/// Bytes that differ with `seed` and with their place.
Data pattern(size_t size, uint64_t seed = 0);
void fill_with_pattern(std::span<std::byte> memory, uint64_t seed = 0);
Data copy_of(Bytes bytes);

/// Use it between the passes of its loop.
class End : public fabric::Events {
 public:
  struct Receipt {
    uint32_t id;
    uint32_t size;
  };

  explicit End(std::unique_ptr<fabric::Endpoint> endpoint) : endpoint_(std::move(endpoint)) {}
  virtual ~End() { destroy(); }

  fabric::Endpoint& operator*() const { return *endpoint_; }
  fabric::Endpoint* operator->() const { return endpoint_.get(); }

  /// Opens and attaches.
  void open(Loop& loop, fabric::QueueSizes sizes);
  void detach();
  /// Takes the endpoint through the rest of its life. The memory stays.
  void destroy();

  /// Registered memory that holds `contents`.
  fabric::Sge buffer(Bytes contents, MemoryDomain::Use use = MemoryDomain::Use::bulk);
  /// Each returns whether it was posted.
  bool post(const fabric::WorkRequest& request);
  bool receive(uint32_t id, fabric::Sge sge);
  /// A signalled Send of a copy of `message`.
  bool send(Bytes message, uint32_t id = 0);
  /// It lasts until `remote_regions` is cleared.
  fabric::RemoteRegion& expose(Bytes memory, fabric::RemoteRegion::Access access);

  struct Opening {
    fabric::Window* window;
    fabric::RemoteAddress address;
  };
  /// Posts the bind of `window`, or of a new one, on a part of a buffer().
  Opening bind(fabric::Sge memory, fabric::RemoteRegion::Access access,
               fabric::Window* window = nullptr);

  void established() override;
  void invalidated(uint32_t rkey) override { invalidations.push_back(rkey); }
  void received(uint32_t id, uint32_t size) override;
  void completed(uint32_t id) override;
  void closed(std::string reason, bool fault) override;

  bool is_established = false;
  std::vector<Receipt> receipts;
  std::vector<uint32_t> completions;
  std::vector<uint32_t> invalidations;
  std::optional<std::string> close_reason;
  bool close_was_fault = false;
  /// An event came before established(), after closed() or detach(), or from within a post.
  bool misordered = false;
  std::vector<std::unique_ptr<fabric::RemoteRegion>> remote_regions;
  std::vector<std::unique_ptr<fabric::Window>> windows;

 private:
  void note_event(bool in_order);

  std::deque<Data> memory_;
  std::vector<std::unique_ptr<Region>> regions_;
  std::unique_ptr<fabric::Endpoint> endpoint_;
  bool attached_ = false;
  bool posting_ = false;
};

/// Keeps what a listener reports.
struct Requests final : fabric::ListenerEvents {
  bool allows(const Address& /*peer*/) override { return allow; }
  void requested(std::unique_ptr<fabric::Endpoint> endpoint) override {
    waiting.push_back(std::move(endpoint));
  }
  void refused(const Address& /*peer*/, std::string_view /*reason*/) override {}
  void lost(std::string /*reason*/) override {}

  std::unique_ptr<fabric::Endpoint> take();

  bool allow = true;
  std::deque<std::unique_ptr<fabric::Endpoint>> waiting;
};

}  // namespace rdmarpc::sim
