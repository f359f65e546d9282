#include "programs/gateway/compound.h"

#include "programs/nfs4/protocol/operations.h"

namespace rdmarpc::gateway {
namespace {

using SkipResults = void (*)(xdr::Decoder&);

// The index is an operation's number. An unknown one has null.
constexpr auto result_skippers = [] {
  std::array<SkipResults, nfs4::operation_limit> skippers{};
  nfs4::for_each_operation([&]<class A, class R>(const nfs4::Operation<A, R>& operation) {
    skippers.at(operation.number) = [](xdr::Decoder& decoder) { decoder(R{}); };
  });
  return skippers;
}();

}  // namespace

Walk find_compound_data(Bytes results, size_t wanted, std::vector<Bytes>& found) {
  xdr::Decoder decoder(results);
  uint32_t left = 0;
  // The results start with a status and a tag.
  for (decoder(nfs4::Stat{}, xdr::Opaque{}, left); left != 0 && wanted != 0 && decoder.ok();
       --left) {
    uint32_t number = 0;
    nfs4::Stat status{};
    const bool succeeded = decoder(number, status) && !failed(status);
    if (succeeded && (number == nfs4::op::read.number || number == nfs4::op::readlink.number)) {
      nfs4::ReadResults read;
      if (number == nfs4::op::read.number ? decoder(read) : decoder(read.data)) {
        found.push_back(read.data.bytes);
        --wanted;
      }
    } else if (left == 1) {
      break;  // Nothing lies behind the last result, so it may be anything.
    } else if (succeeded && number < result_skippers.size() && result_skippers[number] != nullptr) {
      result_skippers[number](decoder);
    } else {
      decoder.fail();
    }
  }
  if (decoder.ok()) {
    return Walk::done;
  }
  return decoder.is_cut_short() ? Walk::malformed : Walk::lost;
}

}  // namespace rdmarpc::gateway
