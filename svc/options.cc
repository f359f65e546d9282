#include "svc/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "rdmarpc/error.h"
#include "rpc/private_data.h"
#include "svc/auth/authenticators.h"
#include "xprt/shard_context.h"

namespace rdmarpc {
namespace {

void check_range(std::string_view name, int64_t value, int64_t low, int64_t high,
                 std::string_view unit = "") {
  if (value < low || value > high) {
    throw InvalidArgument(
        fmt::format("{0} is {1}{4}, but must be from {2} to {3}{4}", name, value, low, high, unit));
  }
}

void check_threshold(std::string_view name, uint32_t value) {
  check_range(name, value, rpc::min_inline_threshold, rpc::max_inline_threshold, " bytes");
  if (value % 1024 != 0) {
    throw InvalidArgument(
        fmt::format("{} is {} bytes, but must be a multiple of 1024", name, value));
  }
}

void check_time(std::string_view name, std::chrono::milliseconds value, int64_t low) {
  constexpr std::chrono::milliseconds year = std::chrono::hours(24 * 365);
  check_range(name, value.count(), low, year.count(), " ms");
}

const svc::DefaultSizes& sizes_for_this_process() {
  static const svc::DefaultSizes sizes = svc::default_sizes(Machine::read());
  return sizes;
}

}  // namespace

void svc::validate_transport(const TransportOptions& options) {
  check_range("the payload limit", int64_t(options.max_payload), 4096, 64 << 20, " bytes");
  check_range("the number of credits", options.credits, 1, 4096);
  check_range("the number of backchannel credits", options.backchannel_credits, 1, 64);
  check_threshold("the inline send threshold", options.inline_send);
  check_threshold("the inline receive threshold", options.inline_receive);
  check_range("the send queue depth", options.send_queue_depth, 2, 16384);
  check_range("the chunk limit", options.max_chunks, 2, 64);
  check_range("the segment limit", options.max_segments, 1, 1024);
  check_time("the handshake timeout", options.handshake_timeout, 1);
  check_time("the stall timeout", options.stall_timeout, 1);
  check_time("the idle timeout", options.idle_timeout, 0);
  check_range("the spin time", options.spin.count(), 0, 10'000'000, " us");
  // An ACK timeout of 0 is refused, since a device takes it to mean that it must never retransmit.
  check_range("the ACK timeout", options.ack_timeout.value_or(1), 1, 31);
  check_range("the MPA revision", options.mpa_revision, 1, 2);
}

// Shards spin, so on a large machine they leave half of the CPUs to the workers and the kernel.
svc::DefaultSizes svc::default_sizes(const Machine& machine) {
  return {.shards = std::min(machine.cpus, std::clamp(machine.cpus / 2, 8U, 32U)),
          .workers = std::clamp(2 * machine.cpus, 16U, 256U),
          .pool_budget =
              std::clamp(std::bit_floor(machine.memory / 64), size_t{256} << 20, size_t{4} << 30)};
}

unsigned ServerOptions::default_workers() { return sizes_for_this_process().workers; }

size_t ServerOptions::default_pool_budget() { return sizes_for_this_process().pool_budget; }

Pool::Options svc::pool_options(const ServerOptions& options) {
  return {options.pool_budget, options.pool_low_watermark, options.pool_high_watermark,
          xprt::max_message_size(options.transport)};
}

void ServerOptions::validate() const {
  svc::validate_transport(transport);
  check_range("the number of shards", shards, 0, 1024);
  for (const unsigned cpu : cpus) {
    check_range("a CPU number", cpu, 0, CPU_SETSIZE - 1);
  }
  check_range("the number of workers", workers, 1, 4096);
  check_range("the pool's high watermark", pool_high_watermark, 0, 100, "%");
  check_range("the pool's low watermark", pool_low_watermark, 0, pool_high_watermark, "%");
  check_range("the accept backlog", accept_backlog, 1, 1 << 20);
  check_range("the connection limit", max_connections, 1, 1 << 24);
  check_range("the connection limit per address", max_connections_per_address, 1, 1 << 24);
  check_time("the reply cache's lifetime", reply_cache_lifetime, 0);
  check_time("the time that a session lingers", session_linger, 0);
  check_time("the shutdown timeout", shutdown_timeout, 0);
  check_time("the stuck timeout", stuck_timeout, 10);
  const Pool must_fit(svc::pool_options(*this));
  const svc::Authenticators must_differ(authenticators);
}

}  // namespace rdmarpc
