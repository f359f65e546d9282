#include "svc/replay/stored_reply.h"

namespace rdmarpc::svc {
namespace {

size_t reply_size(const CallState& call) {
  size_t size = 0;
  for (const xdr::Piece& piece : call.reply_pieces) {
    size += piece.bytes.size();
  }
  return size;
}

}  // namespace

size_t StoredReply::cost_of(const CallState& call) {
  return reply_size(call) + call.reply_pieces.size() * sizeof(xdr::Piece);
}

void StoredReply::store(const CallState& call) {
  outcome_ = call.outcome;
  failed_ = call.failed;
  bytes_.clear();
  bytes_.resize(reply_size(call));
  pieces_.clear();
  std::byte* out = bytes_.data();
  for (const xdr::Piece& piece : call.reply_pieces) {
    pieces_.push_back({{out, piece.bytes.size()}, piece.bulk});
    out = std::ranges::copy(piece.bytes, out).out;
  }
}

size_t StoredReply::space_needed() const {
  size_t size = 0;
  for (const xdr::Piece& piece : pieces_) {
    size += xdr::padded(piece.bytes.size());
  }
  return size;
}

void StoredReply::load(CallState& duplicate) const {
  duplicate.outcome = outcome_;
  duplicate.failed = failed_;
  for (const xdr::Piece& piece : pieces_) {
    const std::span<std::byte> copy = duplicate.take_buffer(piece.bytes.size(), 0);
    std::copy_n(piece.bytes.data(), copy.size(), copy.data());
    duplicate.reply_pieces.push_back({copy, piece.bulk});
  }
}

void StoredReply::answer(CallState& duplicate) {
  if (duplicate.outcome == CallState::Outcome::close) {
    Call(&duplicate).close_connection("the call that it repeated was cut short");
  } else if (duplicate.outcome != CallState::Outcome::reply) {
    duplicate.send_system_err(duplicate.outcome);
  } else {
    duplicate.send(0);
  }
}

}  // namespace rdmarpc::svc
