#pragma once

#include "programs/nfs4/protocol/types.h"

namespace rdmarpc::nfs4 {

/// The results of a COMPOUND's operations, as XDR. Bulk data is referenced, not copied.
class EncodedResults {
 public:
  EncodedResults() = default;
  EncodedResults(EncodedResults&&) = default;
  EncodedResults& operator=(EncodedResults&&) = default;

  /// Starts the result of the next operation.
  void begin(uint32_t operation, Stat status) {
    last_start_ = stream_.size();
    status_ = status;
    ++count_;
    append(operation, status);
  }
  /// None of the values may hold a Bulk.
  template <class... T>
  void append(const T&... values) {
    append_xdr(stream_, [&](xdr::Encoder& encoder) { encoder(values...); });
  }
  void append_bulk(Bytes data) { bulk_.push_back({stream_.size(), data}); }
  /// Takes back what has been added since begin().
  void drop_last();

  /// The status of the last operation, which is also that of the COMPOUND.
  Stat status() const { return status_; }
  uint32_t count() const { return count_; }
  size_t stream_size() const { return stream_.size() + 4 * bulk_.size(); }
  size_t size() const;

  /// The copy owns its bulk data, so it can outlast the call.
  EncodedResults copy() const;
  /// Writes the count and the results.
  void encode(xdr::Encoder& encoder) const;

 private:
  struct BulkData {
    /// The data belongs at this offset in `stream_`.
    size_t position = 0;
    Bytes bytes;
  };

  std::vector<std::byte> stream_;
  std::vector<BulkData> bulk_;
  std::vector<std::vector<std::byte>> owned_;
  size_t last_start_ = 0;
  uint32_t count_ = 0;
  Stat status_ = Stat::ok;
};

}  // namespace rdmarpc::nfs4
