#include "xprt/rdma/contexts.h"

namespace rdmarpc::xprt::rdma {
namespace {

// This many zeros lie at the end of each mapping, and are never written.
constexpr uint32_t zeros_size = 4;

uint32_t receive_count(const Contexts::BufferSizes& buffer_sizes, uint32_t credits) {
  return credits == 0 ? 0 : credits + buffer_sizes.reverse_credits;
}

uint32_t send_count(const Contexts::BufferSizes& buffer_sizes, uint32_t credits) {
  return receive_count(buffer_sizes, credits) + Contexts::spare_sends(credits);
}

}  // namespace

size_t Contexts::Batch::bytes(const BufferSizes& buffer_sizes, uint32_t from, uint32_t to) {
  return whole_pages(size_t{receive_count(buffer_sizes, to) - receive_count(buffer_sizes, from)} *
                         buffer_sizes.receive_size +
                     size_t{send_count(buffer_sizes, to) - send_count(buffer_sizes, from)} *
                         buffer_sizes.send_size +
                     zeros_size);
}

Contexts::Batch::Batch(const BufferSizes& buffer_sizes, uint32_t from, uint32_t to,
                       MemoryDomain* domain, Pool::Charge cost)
    : charge(std::move(cost)),
      mapping(bytes(buffer_sizes, from, to), domain, MemoryDomain::Use::messages),
      credits(to),
      receives(receive_count(buffer_sizes, to) - receive_count(buffer_sizes, from)),
      sends(send_count(buffer_sizes, to) - send_count(buffer_sizes, from)) {
  std::byte* next = mapping.bytes().data();
  const auto cut = [&](uint32_t size) {
    return Sge{std::exchange(next, next + size), size, mapping.key()};
  };
  for (ReceiveContext& context : receives) {
    context.buffer = cut(buffer_sizes.receive_size);
  }
  for (SendContext& context : sends) {
    context.buffer = cut(buffer_sizes.send_size);
  }
}

void Contexts::add(std::unique_ptr<Batch> batch) {
  for (ReceiveContext& context : batch->receives) {
    context.id = static_cast<uint32_t>(receives_.size());
    receives_.push_back(&context);
    repost(context);
  }
  for (SendContext& context : batch->sends) {
    free_sends_.push_back(context);
  }
  batches_.push_back(std::move(batch));
}

Sge Contexts::zeros(uint32_t size) const {
  const Mapping& mapping = batches_.front()->mapping;
  return {mapping.bytes().last(zeros_size).data(), size, mapping.key()};
}

bool Contexts::post_receives(fabric::Endpoint& endpoint) {
  const bool posted = to_post_.empty() || endpoint.post(to_post_) == to_post_.size();
  to_post_.clear();
  return posted;
}

void Contexts::shrink(bool discard_buffers) {
  for (ReceiveContext* const context : receives_) {
    context->header = {};
  }
  for (Chain& chain : free_sends_) {
    chain.steps = std::vector<Chain::Step>();
    chain.sges = std::vector<Sge>();
  }
  to_post_ = std::vector(to_post_);
  for (const std::unique_ptr<Batch>& batch : batches_) {
    if (discard_buffers) {
      batch->mapping.discard();
    }
  }
}

std::vector<std::unique_ptr<Region>> Contexts::take_regions() {
  std::vector<std::unique_ptr<Region>> regions;
  regions.reserve(batches_.size());
  for (const std::unique_ptr<Batch>& batch : batches_) {
    regions.push_back(batch->mapping.take_region());
  }
  return regions;
}

}  // namespace rdmarpc::xprt::rdma
