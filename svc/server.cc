#include "rdmarpc/server.h"

#include "svc/resolve.h"
#include "svc/server_state.h"

namespace rdmarpc {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is public
Server::Server(ServerOptions options) : state_(std::make_unique<svc::ServerState>(options)) {
  state_->start_threads();
  add(svc::make_session_program());
}

Server::~Server() { state_->creator().abandon_if_inherited(state_); }

void Server::add(Program program) {
  state_->change_programs([&](svc::ProgramTable& table) { table.add(std::move(program)); });
}

void Server::remove(uint32_t program, uint32_t version) {
  state_->change_programs([&](svc::ProgramTable& table) { table.remove(program, version); });
}

void Server::set_catch_all(std::optional<RawProcedure> procedure) {
  state_->change_programs(
      [&](svc::ProgramTable& table) { table.set_catch_all(std::move(procedure)); });
}

Url Server::listen(std::string_view url, const ListenOptions& options) {
  state_->creator().require_own();
  const svc::Resolved resolved = svc::resolve(url);
  const Address bound = svc::run_on(state_->acceptor.loop(), [&] {
    return state_->acceptor.listen(resolved.transport, resolved.addresses.front(), options);
  });
  return {std::string(resolved.transport.scheme()), bound.host(), bound.port(), {}};
}

void Server::set_allowed(std::vector<Network> networks) {
  state_->creator().require_own();
  svc::run_on(state_->acceptor.loop(),
              [&] { state_->acceptor.set_access_list({std::move(networks)}); });
}

std::map<std::string, uint64_t> Server::counters() const {
  state_->creator().require_own();
  std::map<std::string, uint64_t> totals;
  state_->acceptor.counters().add_to(totals);
  for (const std::shared_ptr<svc::Shard>& shard : state_->shards) {
    shard->counters().add_to(totals);
  }
  totals["pool_bytes"] = state_->engine->pool->used();
  totals["pool_budget"] = state_->engine->pool->budget();
  totals["pool_low_watermark"] = state_->engine->pool->low_watermark();
  totals["pool_high_watermark"] = state_->engine->pool->high_watermark();
  totals["reply_cache_bytes"] = state_->engine->handlers->reply_cache.bytes();
  totals["stream_buffer_bytes"] = state_->engine->heap->stream_buffers.used;
  totals["stuck_domains"] = state_->engine->server->stuck_domains.list().size();
  return totals;
}

bool Server::stop() { return state_->stop(); }

}  // namespace rdmarpc
