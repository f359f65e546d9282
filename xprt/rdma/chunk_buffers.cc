#include "xprt/rdma/chunk_buffers.h"

#include <algorithm>

namespace rdmarpc::xprt::rdma {
namespace {

constexpr std::chrono::seconds buffer_trim_period{2};
// A program may keep any number of Results. Beyond this many, the oldest lose their registration.
constexpr size_t max_lent_buffers = 256;
constexpr size_t most_kept_bytes = size_t{1} << 30;

// The limit on locked memory is the process's, so all connections share this account.
constinit Allowance::Account kept_chunk_buffers;

// Reusable buffers may take at most half of RLIMIT_MEMLOCK, so that one connection's spares cannot
// make another's call fail.
std::optional<Allowance> allowance_to_keep(size_t size) {
  std::optional<Allowance> allowance(std::in_place, kept_chunk_buffers);
  allowance->set(size);
  if (kept_chunk_buffers.used > std::min(most_kept_bytes, locked_memory_limit() / 2)) {
    allowance.reset();
  }
  return allowance;
}

}  // namespace

ChunkBuffer::ChunkBuffer(fabric::Endpoint& endpoint, size_t size,
                         std::optional<Allowance> allowance)
    : allowance_(std::move(allowance)),
      memory_(new Memory{{size, endpoint.domain().get(), MemoryDomain::Use::windows}}),
      region_(memory_->mapping.take_region()),
      window_(endpoint.make_window()) {}

Loan ChunkBuffer::lend() { return Loan({memory_, &memory_->is_lent}); }

ChunkBuffer* ChunkBuffers::take(size_t size, Buffers& taken) {
  Buffers& spares = spares_for(size);
  const auto fits = [size](const ChunkBuffer& each) { return each.bytes().size() >= size; };
  auto found = std::ranges::find_if(spares, fits);
  if (found == spares.end()) {
    collect_returned();
    found = std::ranges::find_if(spares, fits);
  }
  if (found == spares.end()) {
    missing_.push_back(size);
    return nullptr;
  }
  found->used_lately_ = true;
  taken.splice(taken.end(), spares, found);
  return &*found;
}

void ChunkBuffers::collect_returned() {
  for (auto next = lent_.begin(); next != lent_.end();) {
    if (const auto buffer = next++; !buffer->is_lent()) {
      Buffers& spares = spares_for(buffer->bytes().size());
      spares.splice(spares.begin(), lent_, buffer);
    }
  }
}

void ChunkBuffers::order(Buffers& unused) {
  while (!unused.empty()) {
    Buffers& spares = spares_for(unused.front().bytes().size());
    spares.splice(spares.begin(), unused, unused.begin());
  }
  std::vector<size_t> sizes = std::exchange(missing_, {});
  if (const std::optional<Error> error = std::exchange(error_, {}); error && sizes == refused_) {
    throw Error(*error);
  }
  ordered_ = std::move(sizes);
}

void ChunkBuffers::put_back(Buffers& used) {
  while (!used.empty()) {
    const ChunkBuffer& buffer = used.front();
    if (!buffer.allowance_) {
      retired_.splice(retired_.end(), used, used.begin());
      channel_.flush.schedule(channel_.connection.shard().loop());
    } else if (buffer.is_lent()) {
      lent_.splice(lent_.end(), used, used.begin());
    } else {
      Buffers& spares = spares_for(buffer.bytes().size());
      spares.splice(spares.begin(), used, used.begin());
    }
    has_call_ended_ = true;
    error_.reset();
  }
  if (lent_.size() > max_lent_buffers) {
    collect_returned();
  }
  while (lent_.size() > max_lent_buffers) {
    retired_.splice(retired_.end(), lent_, lent_.begin());
  }
}

bool ChunkBuffers::give_up_spares() {
  retired_.splice(retired_.end(), lent_);
  for (Buffers& spares : spare_) {
    retired_.splice(retired_.end(), spares);
  }
  return !retired_.empty();
}

void ChunkBuffers::start_job() {
  if ((ordered_.empty() && retired_.empty()) || channel_.endpoint.is_running_job() ||
      !channel_.connection.is_open()) {
    return;
  }
  work_.retired.swap(retired_);
  work_.sizes = ordered_;
  has_call_ended_ = false;
  channel_.endpoint.run_off_loop([this] { run_job(); }, [this] { end_job(); });
}

void ChunkBuffers::run_job() {
  work_.retired.clear();
  try {
    for (const size_t size : work_.sizes) {
      const size_t rounded = block_size(size_class_for(size));
      std::optional<Allowance> allowance = allowance_to_keep(rounded);
      const size_t chosen = allowance ? rounded : whole_pages(size);
      work_.made.emplace_back(*channel_.endpoint, chosen, std::move(allowance));
    }
  } catch (const Error& error) {
    work_.error = error;
  } catch (const std::exception& error) {
    work_.error = Error(error.what(), ENOMEM);
  }
  if (work_.error) {
    work_.made.clear();
  }
}

void ChunkBuffers::end_job() {
  Loop& loop = channel_.connection.shard().loop();
  while (!work_.made.empty()) {
    Buffers& spares = spares_for(work_.made.front().bytes().size());
    spares.splice(spares.begin(), work_.made, work_.made.begin());
  }
  if (!work_.sizes.empty()) {
    ordered_.clear();
    refused_ = work_.sizes;
    error_ = has_call_ended_ ? std::nullopt : work_.error;
  }
  work_.error.reset();
  if (!trim_.running()) {
    trim_.start(loop, buffer_trim_period);
  }
  channel_.flush.schedule(loop);
}

void ChunkBuffers::trim() {
  error_.reset();
  bool any = channel_.connection.request_count() != 0;
  const auto retire_unused = [&](Buffers& buffers) {
    for (auto next = buffers.begin(); next != buffers.end();) {
      if (const auto buffer = next++; !std::exchange(buffer->used_lately_, false)) {
        retired_.splice(retired_.end(), buffers, buffer);
      }
    }
    any |= !buffers.empty();
  };
  retire_unused(lent_);
  std::ranges::for_each(spare_, retire_unused);
  if (any) {
    trim_.start(channel_.connection.shard().loop(), buffer_trim_period);
  }
  start_job();
}

Job ChunkBuffers::make_teardown_job(Buffers in_use) {
  give_up_spares();
  in_use.splice(in_use.end(), retired_);
  in_use.splice(in_use.end(), work_.made);
  return [all = std::move(in_use)]() mutable {
    for (ChunkBuffer& buffer : all) {
      buffer.window_.reset();
    }
  };
}

}  // namespace rdmarpc::xprt::rdma
