#include "tests/xprt/fabric/memory/end.h"

#include <algorithm>
#include <cstring>

#include "rdmarpc/error.h"
#include "tests/xprt/fabric/memory/scheduler.h"

namespace rdmarpc::sim {

void fill_with_pattern(std::span<std::byte> memory, uint64_t seed) {
  Random random(seed);
  for (; memory.size() >= 8; memory = memory.subspan(8)) {
    const uint64_t word = random.next();
    std::memcpy(memory.data(), &word, 8);
  }
  for (std::byte& byte : memory) {
    byte = static_cast<std::byte>(random.next());
  }
}

Data pattern(size_t size, uint64_t seed) {
  Data data(size);
  fill_with_pattern(data, seed);
  return data;
}

Data copy_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

void End::open(Loop& loop, fabric::QueueSizes sizes) {
  endpoint_->open(loop, sizes);
  endpoint_->attach(*this);
  attached_ = true;
}

void End::detach() {
  if (std::exchange(attached_, false)) {
    endpoint_->detach();
  }
}

void End::destroy() {
  detach();
  remote_regions.clear();
  windows.clear();
  endpoint_.reset();
  regions_.clear();
}

fabric::Sge End::buffer(Bytes contents, MemoryDomain::Use use) {
  Data& data = memory_.emplace_back(copy_of(contents));
  uint32_t key = 0;
  if (const auto domain = endpoint_->domain()) {
    key = regions_.emplace_back(domain->register_memory(data, use))->key();
  }
  return {data.data(), static_cast<uint32_t>(data.size()), key};
}

bool End::post(const fabric::WorkRequest& request) {
  posting_ = true;
  const size_t count = endpoint_->post(std::span(&request, 1));
  posting_ = false;
  return count == 1;
}

bool End::receive(uint32_t id, fabric::Sge sge) {
  const fabric::ReceiveRequest request{id, sge};
  return endpoint_->post(std::span(&request, 1)) == 1;
}

bool End::send(Bytes message, uint32_t id) {
  if (message.empty()) {
    return post({.signalled = true, .id = id});
  }
  const fabric::Sge sge = buffer(message);
  return post({.signalled = true, .id = id, .sges = {&sge, 1}});
}

fabric::RemoteRegion& End::expose(Bytes memory, fabric::RemoteRegion::Access access) {
  return *remote_regions.emplace_back(endpoint_->expose(memory, access));
}

End::Opening End::bind(fabric::Sge memory, fabric::RemoteRegion::Access access,
                       fabric::Window* window) {
  if (window == nullptr) {
    window = windows.emplace_back(endpoint_->make_window()).get();
  }
  const Region& region = **std::ranges::find(regions_, memory.key, &Region::key);
  const fabric::RemoteAddress address =
      endpoint_->prepare_bind(*window, region, {memory.data, memory.size}, access);
  post({.opcode = fabric::Opcode::bind, .signalled = true, .rkey = address.rkey});
  return {window, address};
}

void End::note_event(bool in_order) {
  misordered |= !in_order || !attached_ || posting_ || close_reason.has_value();
}

void End::established() {
  note_event(!is_established);
  is_established = true;
}

void End::received(uint32_t id, uint32_t size) {
  note_event(is_established);
  receipts.push_back({id, size});
}

void End::completed(uint32_t id) {
  note_event(is_established);
  completions.push_back(id);
}

void End::closed(std::string reason, bool fault) {
  note_event(true);
  close_reason = std::move(reason);
  close_was_fault = fault;
}

std::unique_ptr<fabric::Endpoint> Requests::take() {
  if (waiting.empty()) {
    throw Error("no connection request came");
  }
  std::unique_ptr<fabric::Endpoint> endpoint = std::move(waiting.front());
  waiting.pop_front();
  return endpoint;
}

}  // namespace rdmarpc::sim
