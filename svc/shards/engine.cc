#include "svc/shards/engine.h"

#include "svc/options.h"

namespace rdmarpc::svc {

constexpr unsigned callback_workers = 4;

std::shared_ptr<Engine> Engine::for_server(const ServerOptions& options, Environment* replacement) {
  options.validate();
  auto handlers = std::make_unique<HandlerServices>(options);
  return std::make_shared<Engine>(Engine{
      options.transport, replacement, std::make_shared<Pool>(pool_options(options)),
      Authenticators(options.authenticators), std::make_unique<HeapBudgets>(options.pool_budget),
      std::make_unique<ServerServices>(options), std::move(handlers)});
}

std::shared_ptr<Engine> Engine::for_client(TransportOptions options) {
  validate_transport(options);
  // Only callbacks use a client's pool.
  const ServerOptions sizes{.transport = options,
                            .workers = callback_workers,
                            .pool_budget = std::max(size_t{16} << 20, options.max_payload * 8)};
  return std::make_shared<Engine>(
      Engine{std::move(options), nullptr, std::make_shared<Pool>(pool_options(sizes)),
             Authenticators(), std::make_unique<HeapBudgets>(sizes.pool_budget), nullptr, nullptr});
}

void Engine::start_serving_callbacks() {
  if (!handlers) {
    handlers = std::make_unique<HandlerServices>(ServerOptions{.workers = callback_workers});
  }
}

}  // namespace rdmarpc::svc
