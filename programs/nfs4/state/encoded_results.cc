#include "programs/nfs4/state/encoded_results.h"

namespace rdmarpc::nfs4 {

void EncodedResults::drop_last() {
  std::erase_if(bulk_, [&](const BulkData& data) { return data.position > last_start_; });
  stream_.resize(last_start_);
  --count_;
}

size_t EncodedResults::size() const {
  size_t total = stream_size();
  for (const BulkData& data : bulk_) {
    total += xdr::padded(data.bytes.size());
  }
  return total;
}

EncodedResults EncodedResults::copy() const {
  EncodedResults other;
  other.stream_ = stream_;
  other.count_ = count_;
  other.status_ = status_;
  for (const BulkData& data : bulk_) {
    other.bulk_.push_back(
        {data.position, other.owned_.emplace_back(data.bytes.begin(), data.bytes.end())});
  }
  return other;
}

void EncodedResults::encode(xdr::Encoder& encoder) const {
  const Bytes stream(stream_);
  size_t done = 0;
  encoder(count_);
  for (const BulkData& data : bulk_) {
    encoder(xdr::Raw{stream.subspan(done, data.position - done)}, xdr::Bulk{data.bytes});
    done = data.position;
  }
  encoder(xdr::Raw{stream.subspan(done)});
}

}  // namespace rdmarpc::nfs4
