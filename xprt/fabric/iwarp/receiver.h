// The Receiver is the inbound half of a stream. It checks each FPDU's header, and places its
// payload.
//
// It has no callbacks. Payload is placed as it arrives, but a message counts as received only once
// its last CRC has been checked, and the owner collects those afterwards.
#pragma once

#include <optional>
#include <string>

#include "xprt/fabric/iwarp/sender.h"

namespace rdmarpc::xprt::fabric::iwarp {

class Receiver {
 public:
  struct Received {
    uint32_t id;
    uint32_t size;
  };

  struct Result {
    /// The size is recv()'s result, and so may be negative.
    ssize_t size;
    /// The read got all that it asked for, so the socket may have more.
    bool full;
  };

  Receiver(Keys& keys, Sender& sender) : keys_(keys), sender_(sender) {}
  /// With `send_rtr`, an empty first Send only says that the peer is ready, and takes no buffer.
  void configure(bool crc, bool send_rtr);

  /// Counts the Receives that have not been collected.
  size_t posted() const { return receives_.size(); }
  void post(const ReceiveRequest& request) { receives_.push(request); }
  std::optional<Received> take_received();

  /// Makes one system call. `scratch` holds at least 128 KiB.
  Result read(int socket, std::span<std::byte> scratch);
  /// Takes the next bytes of the stream.
  void consume(Bytes bytes);

  /// Tells whether a whole FPDU has arrived.
  bool heard() const { return heard_; }
  bool in_mid_message() const;
  /// Whether any Receive holds bytes that have not been collected.
  bool has_input() const { return in_mid_message() || filled_ != receives_.head(); }
  void shrink() { receives_.shrink(); }

  /// After a violation or the peer's Terminate, no more input is taken.
  const std::optional<Terminate>& violation() const { return violation_; }
  const std::optional<std::string>& peer_terminated() const { return peer_terminated_; }
  bool stopped() const { return phase_ == Phase::stopped; }

 private:
  enum class Phase : uint8_t { header, payload, trailer, stopped };
  class Plan;

  void plan(Plan& plan, size_t limit);
  void follow(const Plan& plan, std::span<std::byte> stream);
  void check_region();

  bool collect(Bytes& bytes, std::byte* buffer, size_t size);
  void take_header(Bytes& bytes);
  void take_payload(Bytes& bytes);
  void take_trailer(Bytes& bytes);
  void placed(size_t size);

  std::optional<Fault> begin_fpdu();
  std::optional<Fault> begin_write();
  std::optional<Fault> begin_read_response();
  std::optional<Fault> begin_send();
  std::optional<Fault> begin_control();
  std::optional<Fault> end_fpdu();
  std::optional<Fault> end_send();
  std::optional<Fault> end_read_request();
  void stop(Fault fault, Bytes read_request = {});
  Bytes read_request_bytes() const { return Bytes(control_).first(ReadRequest::encoded_size); }

  Keys& keys_;
  Sender& sender_;
  bool crc_on_ = false;
  bool send_rtr_ = false;
  bool heard_ = false;
  bool bulk_ = false;  // Large FPDUs are coming, so reading far ahead would mean copying them.

  // The FPDU that is being read:
  Phase phase_ = Phase::header;
  uint8_t collected_ = 0;
  std::array<std::byte, untagged_header_size> header_bytes_{};
  std::array<std::byte, 3 + crc_size> trailer_{};
  Header header_;
  /// The rest of the payload goes here.
  std::span<std::byte> target_;
  Crc32c crc_;
  /// The payload of a Read Request or a Terminate is collected here.
  std::array<std::byte, 64> control_{};

  // The messages that are partly received:
  std::optional<Operation> open_send_;
  bool open_write_ = false;
  uint32_t send_offset_ = 0;
  uint32_t response_offset_ = 0;
  uint32_t send_msn_ = 1;
  uint32_t read_msn_ = 1;

  /// The Receives before `filled_` hold the size of their message.
  Fifo<ReceiveRequest> receives_;
  uint64_t filled_ = 0;

  std::optional<Terminate> violation_;
  std::optional<std::string> peer_terminated_;
};

}  // namespace rdmarpc::xprt::fabric::iwarp
