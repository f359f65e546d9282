#include "xprt/fabric/verbs/endpoint.h"

#include <algorithm>

#include "base/address.h"
#include "base/log.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

// To librdmacm 255 means "the device's maximum".
constexpr int max_read_depth = 254;
constexpr uint8_t transport_retries = 7;
// InfiniBand gives these reasons for a reject.
constexpr int invalid_service_id = 8;
constexpr int consumer_reject = 28;

uint8_t length_of(Bytes private_data) {
  return static_cast<uint8_t>(std::min<size_t>(private_data.size(), UINT8_MAX));
}

uint8_t within(uint8_t depth, int device_limit) {
  return static_cast<uint8_t>(std::min({int{depth}, device_limit, max_read_depth}));
}

std::string reject_text(int status) {
  if (status == invalid_service_id || status == -ECONNREFUSED) {
    return connect_error_text(ECONNREFUSED);
  }
  if (status == consumer_reject || status < 0) {
    return rejected_text;
  }
  return fmt::format("the peer's connection manager rejected the connection (reason {})", status);
}

}  // namespace

VerbsEndpoint::VerbsEndpoint(const Address& peer, const std::optional<Address>& source,
                             TransportOptions options)
    : active_(true), options_(std::move(options)), peer_(peer), source_(source) {}

VerbsEndpoint::VerbsEndpoint(CmEvent& request, TransportOptions options)
    : active_(false),
      options_(std::move(options)),
      peer_(rdma_get_peer_addr(request.request.get())),
      local_(rdma_get_local_addr(request.request.get())),
      peer_data_(std::move(request.private_data)),
      responder_resources_(request.responder_resources),
      initiator_depth_(request.initiator_depth),
      id_(std::in_place, request.request) {}

VerbsEndpoint::~VerbsEndpoint() {
  {
    const std::lock_guard lock(liveness_->mutex);
    liveness_->destroyed = true;
  }
  if (sent_ == Sent::request_or_accept) {
    rdma_disconnect(id_->get());
  } else {
    reject({});
  }
}

std::pair<std::string, unsigned> VerbsEndpoint::device_port() const {
  if (!device_) {
    return {};
  }
  return {device_->name(), id_->get()->port_num};
}

void VerbsEndpoint::reject(Bytes private_data) {
  if (!active_ && sent_ == Sent::nothing) {
    sent_ = Sent::reject;
    rdma_reject(id_->get(), private_data.data(), length_of(private_data));
  }
}

void VerbsEndpoint::open(Loop& loop, QueueSizes sizes) {
  loop_ = &loop;
  if (active_) {
    const TimePoint deadline = Clock::now() + options_.handshake_timeout;
    resolve(source_, deadline);
    if (device_->is_siw() && (!source_ || source_->port() == 0)) {
      take_port_from_tcp(deadline);
    }
  } else {
    device_ = Device::open(id_->get()->verbs->device);
  }

  // A key is good on every connection of its domain. A client gives out keys to its RemoteRegions,
  // and on iWARP each Read gives out the key of its sink.
  auto domain = active_ || device_->is_iwarp()
                    ? std::make_shared<Domain>(device_, Domain::Scope::one_connection, options_)
                    : device_->shared_domain(options_);
  CompletionQueue::Member& member = *this;
  queue_pair_.emplace(*device_, std::move(domain), loop, completion_vector(), sizes, member);
  if (const int error = move_to(IBV_QPS_INIT)) {
    throw_verb_error("prepare a queue pair on RDMA device " + device_->name(), error);
  }
  responder_resources_ = within(responder_resources_, device_->attributes().max_qp_rd_atom);
  initiator_depth_ = within(initiator_depth_, device_->attributes().max_qp_init_rd_atom);
  limits_ = queue_pair_->limits();
  limits_.read_depth = initiator_depth_;
}

// If resolving throws, the endpoint is unchanged.
void VerbsEndpoint::resolve(const std::optional<Address>& source, TimePoint deadline) {
  CmId id;
  id.configure(options_);
  id.resolve(peer_, source, deadline, stop_resolving_.get_token());
  device_ = Device::open(id.get()->verbs->device);
  local_ = id.local_address();
  id_.emplace(std::move(id));
}

// siw binds a TCP socket to the id's port, which the connection manager picked without asking TCP.
// If TCP has no free port, the id keeps its port: siw can share a port with its own old
// connections.
void VerbsEndpoint::take_port_from_tcp(TimePoint deadline) {
  // A wildcard leaves the device to the route, but has no zone for a link-local peer.
  const Address host = source_.value_or(is_link_local(peer_) ? local_ : wildcard(peer_.family()));
  for (int i = 0; i < free_port_attempts && (tcp_port_ = hold_free_port(local_)); ++i) {
    try {
      return resolve(host.with_port(local_address_of(tcp_port_.get()).port()), deadline);
    } catch (const Error& error) {
      if (error.cause() != EADDRINUSE) {
        throw;
      }
    }
  }
}

unsigned VerbsEndpoint::completion_vector() const {
  const auto count = static_cast<unsigned>(std::max(device_->context()->num_comp_vectors, 1));
  const std::vector<unsigned>& chosen = options_.completion_vectors;
  if (chosen.empty()) {
    return loop_->index() % count;
  }
  const unsigned vector = chosen[loop_->index() % chosen.size()];
  if (vector >= count) {
    throw Error(fmt::format("RDMA device {} has no completion vector {}; choose from 0 to {}",
                            device_->name(), vector, count - 1));
  }
  return vector;
}

std::shared_ptr<MemoryDomain> VerbsEndpoint::domain() const {
  return queue_pair_ ? queue_pair_->domain() : nullptr;
}

int VerbsEndpoint::move_to(ibv_qp_state state) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = 0;
  if (rdma_init_qp_attr(id_->get(), &attributes, &mask) != 0) {
    return errno;
  }
  attributes.max_dest_rd_atomic = responder_resources_;
  attributes.max_rd_atomic = static_cast<uint8_t>(limits_.read_depth);
  // By default, the passive side would use whatever the peer's request says.
  attributes.timeout = options_.ack_timeout.value_or(attributes.timeout);
  uint8_t& traffic_class = attributes.ah_attr.grh.traffic_class;
  traffic_class = options_.type_of_service.value_or(traffic_class);
  return ibv_modify_qp(queue_pair_->get(), &attributes, mask);
}

// INIT comes again because the access rights are known only now.
int VerbsEndpoint::make_ready() {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (const int error = move_to(state)) {
      return error;
    }
  }
  return 0;
}

// There is no retry for want of a Receive: credits ensure that one is posted.
rdma_conn_param VerbsEndpoint::parameters() const {
  return {.private_data = own_data_.data(),
          .private_data_len = length_of(own_data_),
          .responder_resources = responder_resources_,
          .initiator_depth = initiator_depth_,
          .flow_control = 1,
          .retry_count = transport_retries,
          .rnr_retry_count = 0,
          .qp_num = queue_pair_->get()->qp_num};
}

int VerbsEndpoint::accept() {
  if (const int error = make_ready()) {
    return error;
  }
  rdma_conn_param answer = parameters();
  if (rdma_accept(id_->get(), &answer) != 0) {
    return errno;
  }
  sent_ = Sent::request_or_accept;
  return 0;
}

int VerbsEndpoint::connect() {
  const Fd until_siw_has_bound = std::move(tcp_port_);
  rdma_conn_param request = parameters();
  if (rdma_connect(id_->get(), &request) != 0) {
    return errno;
  }
  sent_ = Sent::request_or_accept;
  return 0;
}

// On InfiniBand and RoCE the handshake has a third message.
int VerbsEndpoint::confirm() {
  if (const int error = make_ready()) {
    return error;
  }
  return rdma_establish(id_->get()) != 0 ? errno : 0;
}

// When siw refuses a Read it reports the disconnect first and the fault afterwards, both under a
// lock that a change of state has to wait for. So once this is over, the fault is there to be read.
int VerbsEndpoint::await_fault() {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  ibv_modify_qp(queue_pair_->get(), &attributes, IBV_QP_STATE);
  return 0;
}

void VerbsEndpoint::run_step(Step step) {
  auto error = std::make_shared<int>(0);
  loop_->offload(
      [this, step, error, liveness = liveness_] {
        const std::lock_guard lock(liveness->mutex);
        if (!liveness->destroyed) {
          *error = (this->*step)();
        }
      },
      [this, step, error, liveness = liveness_] {
        if (!liveness->reports_events) {
          return;
        }
        if (*error != 0) {
          close(active_ ? connect_error_text(*error) : "cannot accept: " + errno_text(*error), true,
                *error);
        } else if (step == &VerbsEndpoint::confirm) {
          watch_->want(EPOLLIN);
          establish();
        } else if (step == &VerbsEndpoint::await_fault) {
          queue_pair_->completions().drain(member_id_);
        }
      });
}

void VerbsEndpoint::attach(Events& events) {
  watch_.emplace(*loop_, id_->fd(), [this](uint32_t) {
    // Events are taken one at a time, since any of them may be the endpoint's last.
    std::optional<CmEvent> event = id_->next_event();
    if (event) {
      on_cm_event(std::move(*event));
    }
    return event.has_value();
  });
  try {
    member_id_ = queue_pair_->completions().join(*this);
  } catch (...) {
    watch_.reset();
    throw;
  }
  events_ = &events;
  liveness_->reports_events = true;
}

void VerbsEndpoint::start(Bytes private_data) {
  own_data_.assign(private_data.begin(), private_data.end());
  run_step(active_ ? &VerbsEndpoint::connect : &VerbsEndpoint::accept);
}

void VerbsEndpoint::detach() {
  if (std::exchange(liveness_->reports_events, false)) {
    watch_.reset();
    empty_write_timer_.cancel();
    queue_pair_->completions().leave(member_id_);
  }
}

void VerbsEndpoint::on_cm_event(CmEvent event) {
  switch (event.type) {
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      take_answer(event);
      // Later events wait, so that a prompt disconnect cannot overtake establishment.
      watch_->want(0);
      return run_step(&VerbsEndpoint::confirm);
    case RDMA_CM_EVENT_ESTABLISHED:
      if (active_) {
        take_answer(event);
      }
      return establish();
    case RDMA_CM_EVENT_REJECTED:
      if (!active_) {
        return close("the peer gave up connecting", false);
      }
      peer_data_ = std::move(event.private_data);
      return close(reject_text(event.status), true, ECONNREFUSED);
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR: {
      const int error = event.status < 0 ? -event.status : EHOSTUNREACH;
      return close(active_ ? connect_error_text(error) : "the peer did not finish connecting", true,
                   error);
    }
    case RDMA_CM_EVENT_DISCONNECTED:
      if (!established_) {
        return close("the peer disconnected during the handshake", active_);
      }
      return device_->is_siw() ? run_step(&VerbsEndpoint::await_fault)
                               : queue_pair_->completions().drain(member_id_);
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return close(fmt::format("RDMA device {} was removed", device_->name()), true, ENODEV);
    case RDMA_CM_EVENT_ADDR_CHANGE:
      return close("the local address has moved to another port", true);
    // TIMEWAIT_EXIT follows the end, and the rest belong to resolving, listening and multicast.
    default:
      return;
  }
}

void VerbsEndpoint::take_answer(CmEvent& event) {
  peer_data_ = std::move(event.private_data);
  if (device_->is_iwarp()) {
    // Some drivers swap the two depths, so the smaller counts. They set up the queue pair too.
    limits_.read_depth =
        std::min<uint32_t>({limits_.read_depth, event.initiator_depth, event.responder_resources});
    return;
  }
  limits_.read_depth = std::min<uint32_t>(limits_.read_depth, event.initiator_depth);
}

void VerbsEndpoint::establish() {
  if (std::exchange(established_, true)) {
    return;
  }
  if (active_) {
    empty_write_timer_.start(*loop_, empty_write_delay_);
  }
  const std::shared_ptr<Liveness> liveness = liveness_;
  const std::vector<Arrival> early = std::move(early_);
  events_->established();
  for (const Arrival& arrival : early) {
    if (liveness->reports_events) {
      events_->received(arrival.id, arrival.size);
    }
  }
}

// A passive siw sends its MPA reply before it starts to watch the socket, and overlooks a message
// that comes in between until more data follows.
void VerbsEndpoint::send_empty_write() {
  if (!heard_ && queue_pair_->send_empty_write(member_id_)) {
    empty_write_delay_ *= 4;
    empty_write_timer_.start(*loop_, empty_write_delay_);
  }
}

void VerbsEndpoint::complete(WorkId work, uint32_t size) {
  if (work.kind != WorkId::Kind::receive) {
    events_->completed(work.id);
  } else if (established_) [[likely]] {
    heard_ = true;
    events_->received(work.id, size);
  } else {
    // The handshake's last packet may have been lost. A message proves that it was sent.
    if (!active_ && early_.empty()) {
      rdma_notify(id_->get(), IBV_EVENT_COMM_EST);
    }
    early_.push_back({work.id, size});
  }
}

// No window is open before the connection is established.
void VerbsEndpoint::invalidated(uint32_t rkey) {
  if (established_) {
    events_->invalidated(rkey);
  }
}

void VerbsEndpoint::end(std::string reason, bool fault) {
  // A flush can overtake the event that says how the handshake went. A disconnect event follows, so
  // an early flush is ignored.
  if (established_ || fault) {
    close(std::move(reason), fault);
  }
}

void VerbsEndpoint::close(std::string reason, bool fault, int cause) {
  cause_ = cause;
  detach();
  events_->closed(std::move(reason), fault);
}

size_t VerbsEndpoint::post(std::span<const WorkRequest> requests) {
  return queue_pair_->post(member_id_, requests);
}

size_t VerbsEndpoint::post(std::span<const ReceiveRequest> requests) {
  return queue_pair_->post(member_id_, requests);
}

std::unique_ptr<RemoteRegion> VerbsEndpoint::expose(Bytes memory, RemoteRegion::Access access) {
  return queue_pair_->domain()->expose(memory, access);
}

std::unique_ptr<Window> VerbsEndpoint::make_window() {
  return queue_pair_->domain()->make_window();
}

RemoteAddress VerbsEndpoint::prepare_bind(Window& window, const Region& region, Bytes memory,
                                          RemoteRegion::Access access) {
  return queue_pair_->prepare_bind(window, region, memory, access);
}

}  // namespace rdmarpc::xprt::fabric::verbs
