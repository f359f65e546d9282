#include "tirpc/client/arguments.h"

namespace rdmarpc::tirpc {

size_t Arguments::encode_ahead() {
  xdr::Encoder encoder(scratch_);
  fault_ = encode(encoder, value_);
  if (fault_ == Fault::none && !encoder.ok() && !encoder.overflowed()) {
    fault_ = Fault::refused;
  }
  return size_ahead_.emplace(encoder.size());
}

void Arguments::transcode(xdr::Encoder& encoder, const Arguments& self) {
  const Bytes scratch = self.scratch_;
  if (self.size_ahead_) {
    // Arguments that overflowed fill the scratch space, so with its header the call exceeds the
    // limit.
    encoder(xdr::Raw{scratch.first(std::min(*self.size_ahead_, scratch.size()))});
  } else if (encoder.space().size() < scratch.size()) {
    // These bytes do not fit, so they are only counted. That asks for room for the longest call.
    encoder(xdr::Raw{scratch.subspan(encoder.size())});
  } else if (self.fault_) {
    encoder.fail();
  } else {
    self.fault_ = encode(encoder, self.value_);
    if (self.fault_ != Fault::none) {
      encoder.fail();
    }
  }
}

}  // namespace rdmarpc::tirpc
