// What the lock manager reads: calls to NLM, NSM and the portmapper, the replies to its own calls,
// and its records. The first byte chooses which.
#include "fs/state/client_records.h"
#include "fs/state/range_set.h"
#include "programs/nlm/outbox.h"
#include "programs/nlm/portmap_protocol.h"
#include "programs/nlm/procedures.h"
#include "rpc/record.h"
#include "tests/fuzz/fuzz.h"

namespace rdmarpc::fuzz {
namespace {

template <class T>
void check_decoder(Bytes input) {
  T value{};
  xdr::Decoder decoder(input);
  if (!decoder(value)) {
    return;
  }
  const Buffer again = fuzz::encoded(value);
  require(again.size() == input.size() - decoder.rest().size(), "it takes what it would write");
  T second{};
  require(xdr::Decoder(again)(second) && fuzz::encoded(second) == again, "it reads what it writes");
}

// A client's requests, one after another.
void check_ranges(Bytes input) {
  fs::RangeSet held;
  xdr::Decoder decoder(input);
  nlm::Lock lock;
  for (uint32_t kind = 0; decoder(kind, lock.offset, lock.length);) {
    const std::optional<fs::ByteRange> range = nlm::range_of(lock);
    if (!range) {
      continue;
    }
    require(range->first <= range->last, "a range does not wrap");
    if (kind % 3 == 2) {
      held.erase(*range);
      require(held.overlapping(*range).empty(), "unlocked bytes are free");
    } else {
      const fs::RangeLock wanted{static_cast<fs::LockKind>(kind % 3), *range};
      held.set(wanted);
      require(held.has(wanted), "locked bytes are held");
    }
  }
  const std::vector<fs::RangeLock> all = held.overlapping();
  for (size_t i = 1; i < all.size(); ++i) {
    require(all[i - 1].range.last < all[i].range.first, "locks do not overlap");
    require(all[i - 1].kind != all[i].kind || all[i - 1].range.last + 1 != all[i].range.first,
            "neighbours are joined");
  }
}

void check_stream(Bytes input) {
  if (const std::optional<Buffer> record = nlm::first_record(input)) {
    require(record->size() + 4 <= input.size(), "a record is within its stream");
    nlm::port_in(*record, AF_INET);
    nlm::port_in(*record, AF_INET6);
  }
}

void check_record(Bytes input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  if (const std::optional<fs::ClientId> client = fs::from_record(text)) {
    require(fs::from_record(fs::to_record(*client)) == client, "a record keeps its client");
  }
}

constexpr std::array checks{
    check_ranges,
    check_stream,
    check_record,
    check_decoder<nlm::TestArguments>,
    check_decoder<nlm::LockArguments>,
    check_decoder<nlm::CancelArguments>,
    check_decoder<nlm::UnlockArguments>,
    check_decoder<nlm::ShareArguments>,
    check_decoder<nlm::Results>,
    check_decoder<nlm::TestResults>,
    check_decoder<nlm::StateChange>,
    check_decoder<nlm::MonitorEvent>,
    check_decoder<nlm::MonitorResults>,
    check_decoder<nlm::portmap::Mapping>,
    check_decoder<nlm::portmap::Binding>,
};

}  // namespace

void run(Bytes input) {
  if (!input.empty()) {
    checks[std::to_integer<size_t>(input[0]) % checks.size()](input.subspan(1));
  }
}

std::vector<Buffer> seeds() {
  const Buffer address = fuzz::encoded(std::string("2001:db8::1.8.1"));
  const Bytes record = std::as_bytes(
      std::span(std::string_view("rdmarpc-client 1 nlm 192.0.2.2 2001:db8::1 6f6e65\n")));
  std::vector<Buffer> all{
      octets({0}) + fuzz::encoded(1U, uint64_t{0}, uint64_t{9}, 2U, uint64_t{3}, uint64_t{1}),
      octets({1}) + fuzz::encoded(rpc::record_mark(address.size())) + address,
      octets({2}) + Buffer(record.begin(), record.end())};
  // Zeros are valid for each decoder.
  for (size_t choice = 3; choice < checks.size(); ++choice) {
    all.push_back(octets({choice}) + Buffer(96));
  }
  return all;
}

}  // namespace rdmarpc::fuzz
