#include "xprt/fabric/accept_queue.h"

namespace rdmarpc::xprt::fabric {

constexpr unsigned max_preparing = 4;

AcceptQueue::AcceptQueue(Fabric& fabric, Loop& loop, const Address& address, unsigned backlog,
                         const TransportOptions& options, Protocol& protocol)
    : loop_(loop),
      protocol_(protocol),
      backlog_(backlog),
      handshake_timeout_(options.handshake_timeout),
      listener_(fabric.listen(loop, address, backlog, options, *this)) {}

AcceptQueue::~AcceptQueue() {
  for (const Request& request : waiting_) {
    request.endpoint->reject({});
  }
  waiting_.clear();
}

void AcceptQueue::refused(const Address& peer, std::string_view reason) {
  protocol_.refused(peer, Counter::rejected_handshake, reason);
}

void AcceptQueue::requested(std::unique_ptr<Endpoint> endpoint) {
  const Address peer = endpoint->peer_address();
  if (waiting_.size() >= backlog_) {
    protocol_.refused(peer, Counter::rejected_backlog, "the accept backlog is full");
    endpoint->reject({});
  } else if (std::unique_ptr<PendingConnection> connection = protocol_.admit(*endpoint)) {
    waiting_.push_back(
        {peer, std::move(endpoint), std::move(connection), loop_.now() + handshake_timeout_});
    prepare_next();
  } else {
    endpoint->reject({});
  }
}

void AcceptQueue::prepare_next() {
  while (preparing_ < max_preparing && !waiting_.empty()) {
    const auto request = std::make_shared<Request>(std::move(waiting_.front()));
    waiting_.pop_front();
    if (loop_.now() > request->deadline) {
      // The request's client has timed out by now, and the work would only delay later requests.
      protocol_.refused(request->peer, Counter::rejected_backlog,
                        "it waited in the accept queue for longer than the handshake timeout");
      request->endpoint->reject({});
      continue;
    }
    ++preparing_;
    loop_.offload(
        [request] { request->error = request->connection->prepare(std::move(request->endpoint)); },
        [request, &loop = loop_, queue = std::weak_ptr(self_)] {
          if (const auto self = queue.lock()) {
            (*self)->prepared(*request);
          }
          if (request->connection) {
            loop.offload([unused = std::move(request->connection)] {});
          }
        });
  }
}

void AcceptQueue::prepared(Request& request) {
  --preparing_;
  if (request.error.empty()) {
    std::exchange(request.connection, nullptr)->hand_on();
  } else {
    protocol_.refused(request.peer, Counter::rejected_no_resources, request.error);
  }
  prepare_next();
}

}  // namespace rdmarpc::xprt::fabric
