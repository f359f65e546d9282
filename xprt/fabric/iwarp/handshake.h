// MPA start-up exchanges a Request and a Reply frame (RFC 5044 section 7.1), which negotiate the
// connection's limits (RFC 6581).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/xdr.h"

namespace rdmarpc::xprt::fabric::iwarp {

/// At most this many Reads are outstanding in either direction, which is also the most that siw
/// agrees to.
constexpr uint16_t max_read_depth = 128;

struct StartFrame {
  enum class Kind { request, reply };

  struct Enhanced {
    uint16_t ird = 0;
    uint16_t ord = 0;
    bool peer_to_peer = false;
    bool send_rtr = false;
    bool write_rtr = false;
    bool read_rtr = false;
  };

  /// This much fits whether or not the frame is enhanced.
  static constexpr size_t max_private_data = 508;

  Kind kind = Kind::request;
  bool markers = false;
  bool crc = false;
  bool reject = false;
  uint8_t revision = 2;
  std::optional<Enhanced> enhanced;
  std::vector<std::byte> private_data;

  std::vector<std::byte> encode() const;
  /// Returns 0 or an errno. A new socket always has room for a frame.
  int send(int socket) const;

  /// Returns why we cannot work with the frame's sender, or null.
  const char* incompatibility() const;
  /// Returns how many Reads the frame's sender takes at once.
  uint32_t read_depth() const;
  /// Tells whether the ready-to-receive message that this reply calls for is an empty Send.
  bool wants_send_rtr() const { return enhanced && enhanced->send_rtr; }
  /// Tells whether the frame's sender would issue more Reads than we take.
  bool exceeds_our_ird() const;
};

StartFrame make_request(uint8_t revision, bool crc, Bytes private_data);
StartFrame make_reply(const StartFrame& request, bool require_crc, Bytes private_data);
StartFrame make_rejection(const StartFrame& request, Bytes private_data);

/// The reader collects one frame, and never takes a byte beyond it.
class StartFrameReader {
 public:
  enum class Result { incomplete, complete, failed };

  explicit StartFrameReader(StartFrame::Kind kind) { frame_.kind = kind; }

  size_t wanted() const;
  /// Takes up to wanted() bytes.
  Result add(Bytes bytes);
  /// Takes what the socket has.
  Result read(int socket);

  StartFrame& frame() { return frame_; }
  const std::string& error() const { return error_; }

 private:
  Result fail(std::string error);
  Result parse();

  std::vector<std::byte> bytes_;
  StartFrame frame_;
  std::string error_;
};

}  // namespace rdmarpc::xprt::fabric::iwarp
