#include "xprt/rdma/listener.h"

#include "xprt/rdma/connection.h"

namespace rdmarpc::xprt::rdma {

constexpr unsigned max_setting_up = 4;

struct RdmaListener::Setup {
  std::unique_ptr<RdmaConnection> connection;
  std::string error;
};

RdmaListener::RdmaListener(fabric::Fabric& fabric, std::string_view scheme, const Address& address,
                           ListenerHost& host)
    : host_(host),
      scheme_(scheme),
      locks_memory_(fabric.locks_memory()),
      self_(std::make_shared<RdmaListener*>(this)),
      listener_(fabric.listen(host.loop(), address, host.backlog(), host.options(), *this)) {
  if (locks_memory_) {
    const size_t queues = listener_->queue_bytes(RdmaConnection::queue_sizes(host.options()));
    host.pool().fit_to_locked_limit(locked_memory_limit(),
                                    queues + RdmaConnection::first_buffers_size(host.options()));
  }
}

RdmaListener::~RdmaListener() {
  for (const Waiting& waiting : accept_queue_) {
    waiting.endpoint->reject({});
  }
  accept_queue_.clear();
}

void RdmaListener::refused(const Address& peer, std::string_view reason) {
  host_.refused(peer, Counter::rejected_handshake, reason);
}

void RdmaListener::requested(std::unique_ptr<fabric::Endpoint> endpoint) {
  const Address peer = endpoint->peer_address();
  if (accept_queue_.size() >= host_.backlog()) {
    host_.refused(peer, Counter::rejected_backlog, "the accept backlog is full");
    endpoint->reject({});
  } else if (std::optional<Placement> placement = host_.admit(peer)) {
    accept_queue_.push_back({std::move(endpoint), std::move(*placement),
                             host_.loop().now() + host_.options().handshake_timeout});
    set_up_next();
  } else {
    endpoint->reject({});
  }
}

void RdmaListener::set_up_next() {
  Loop& loop = host_.loop();
  while (setting_up_ < max_setting_up && !accept_queue_.empty()) {
    Waiting next = std::move(accept_queue_.front());
    accept_queue_.pop_front();
    if (loop.now() > next.deadline) {
      // Its client has given up by now, and the work would only delay those behind it.
      host_.refused(next.endpoint->peer_address(), Counter::rejected_backlog,
                    "it waited in the accept queue for longer than the handshake timeout");
      next.endpoint->reject({});
      continue;
    }
    ++setting_up_;
    auto setup = std::make_shared<Setup>();
    setup->connection =
        std::make_unique<RdmaConnection>(std::move(next.placement), Connection::Role::server,
                                         scheme_, std::move(next.endpoint), locks_memory_);
    loop.offload([setup] { setup->error = setup->connection->prepare(); },
                 [setup, &loop, listener = std::weak_ptr(self_)] {
                   if (const auto self = listener.lock()) {
                     (*self)->finish(*setup);
                   }
                   if (setup->connection) {
                     loop.offload([unused = std::move(setup->connection)] {});
                   }
                 });
  }
}

void RdmaListener::finish(Setup& setup) {
  --setting_up_;
  if (setup.error.empty()) {
    host_.adopt(std::move(setup.connection));
  } else {
    host_.refused(setup.connection->peer_address(), Counter::rejected_no_resources, setup.error);
  }
  set_up_next();
}

}  // namespace rdmarpc::xprt::rdma
