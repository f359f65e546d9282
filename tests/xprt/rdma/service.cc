#include "tests/xprt/rdma/service.h"

namespace rdmarpc::sim {

Data items(const Data& first, const Data& second, const Data& tail, uint32_t middle) {
  return opaque(first) + words({middle}) + opaque(second) + opaque(tail);
}

Program Service::program() {
  const auto reflect = [this](Call call, Items arguments) {
    ++runs;
    peer = call.peer();
    const bool hold = holds(call, arguments);
    if (call.header().procedure == stamp.number) {
      arguments.middle = runs;
    }
    if (hold) {
      held.push_back({std::move(call), arguments});
    } else {
      call.reply(arguments);
    }
  };
  const auto skip = [](Call call) {
    struct {
      bool consumes;
      xdr::Bulk data;
    } arguments{};
    if (!call.decode(arguments)) {
      call.fail(AcceptStat::garbage_args);
    } else if (arguments.consumes) {
      call.reply(xdr::NoBulk{}, arguments.data);
    } else {
      call.reply(arguments.data);
    }
  };
  Program result("test", program_number, 1);
  result.add(mirror, reflect)
      .add(stamp, reflect)
      .add(skip_number, {.handler = skip, .idempotent = true});
  result.add(fetch, [this](Call& call, uint32_t size) {
    const std::span<std::byte> buffer = call.buffer(size);
    fill_with_pattern(buffer);
    bulk = buffer;
    return xdr::Bulk{buffer};
  });
  result.add(store, [this](const xdr::Bulk& data) {
    bulk = data.bytes;
    return static_cast<uint32_t>(data.bytes.size());
  });
  return result;
}

void Service::answer(size_t index) {
  Held one = std::move(held.at(index));
  held.erase(held.begin() + static_cast<ptrdiff_t>(index));
  one.call.reply(one.results);
}

void Service::answer_all() {
  while (!held.empty()) {
    answer();
  }
}

}  // namespace rdmarpc::sim
