// The Sender is the outbound half of a stream: the send queue, and the answers to the peer's Reads.
//
// Nothing is kept in framed form. Each flush frames messages afresh from where the socket stopped,
// straight out of the posted buffers, so a peer that does not read costs only the queue entries.
#pragma once

#include <optional>

#include "xprt/fabric/fabric.h"
#include "xprt/fabric/iwarp/fifo.h"
#include "xprt/fabric/iwarp/fpdu.h"
#include "xprt/fabric/iwarp/keys.h"

namespace rdmarpc::xprt::fabric::iwarp {

constexpr uint32_t max_sge = 32;
constexpr uint32_t max_inline = 1024;

class Sender {
 public:
  struct Options {
    bool crc = false;
    uint32_t read_depth = 0;
    /// FPDUs are fitted to TCP's segment size, which may not stay a multiple of 4.
    uint32_t mss = 0;
    bool mss_aligned = true;
  };

  /// A Read Response goes to a Sink, whose first byte has offset 0.
  struct Sink {
    uint32_t stag;
    std::span<std::byte> memory;
  };

  enum class Result {
    drained,      ///< All that may go has gone.
    more,         ///< The socket is full, or the budget spent.
    failed,       ///< See errno.
    source_gone,  ///< A RemoteRegion was destroyed while the peer was reading it.
  };

  explicit Sender(Keys& keys) : keys_(keys) {}
  void configure(const Options& options);

  /// Counts the requests that have not completed.
  size_t posted() const { return work_.size(); }
  /// Returns false if the request is beyond the limits.
  bool post(const WorkRequest& request);
  /// Queues an empty Write, which the peer ignores.
  void send_empty_write();

  /// Queues the answer to a request that has been checked. Returns false if the peer has too many
  /// Reads outstanding.
  bool respond(const ReadRequest& request);

  /// Returns the sink of the oldest Read that was asked of the peer, or null.
  const Sink* sink() { return sinks_.empty() ? nullptr : &sinks_.front(); }
  void sink_filled();

  bool has_output() const { return !messages_.empty(); }
  void shrink() {
    work_.shrink();
    sges_.shrink();
    copies_.shrink();
    sinks_.shrink();
    messages_.shrink();
  }
  /// Subtracts the bytes that it sends from `budget`.
  Result flush(int socket, size_t& budget);
  /// Sends the Terminate if the stream is between FPDUs and the socket has room. Nothing may
  /// follow.
  void terminate(int socket, const Terminate& terminate);

  /// Returns the id of the next signalled request that is done.
  std::optional<uint32_t> take_completion();

 private:
  class Batch;

  enum class Source : uint8_t { none, copy, sges, region };

  struct Message {
    /// The header is filled in as if the message were one FPDU.
    Header header;
    Source source = Source::none;
    /// By `source`, `first` numbers a copied byte or an SGE, or is an offset in the RemoteRegion.
    uint64_t first = 0;
    /// Likewise, `extent` is the number of SGEs or the RemoteRegion's STag.
    uint32_t extent = 0;
  };

  struct Work {
    Message message;
    uint32_t id = 0;
    bool signalled = false;
    Sink sink{};
  };

  void admit();
  bool fill(Batch& batch);
  uint32_t next_payload_size(const Batch& batch, const Header& message, uint32_t left) const;
  bool frame(Batch& batch, const Message& message, uint32_t offset, uint32_t size);
  void advance(const Batch& batch, size_t sent);
  void finish_message();

  Keys& keys_;
  Options options_;
  uint32_t max_payload_ = max_fpdu_payload;
  size_t batch_size_ = 0;

  // Work is posted, admitted to `messages_` once the Read depth allows, sent, and then completed.
  Fifo<Work> work_;
  uint64_t admitted_ = 0;
  uint64_t sent_ = 0;
  Fifo<Sge> sges_;
  Fifo<std::byte> copies_;
  Fifo<Sink> sinks_;
  uint32_t filled_sinks_ = 0;
  uint32_t responses_ = 0;
  uint32_t send_msn_ = 1;
  uint32_t read_msn_ = 1;

  /// The messages are in wire order.
  Fifo<Message> messages_;
  /// This much of the first message's payload has gone in whole FPDUs.
  uint32_t offset_ = 0;
  // The FPDU that the socket took only part of:
  uint32_t partial_sent_ = 0;
  uint32_t partial_payload_ = 0;
};

}  // namespace rdmarpc::xprt::fabric::iwarp
