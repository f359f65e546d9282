#include "programs/nlm/outbox.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <map>

#include "base/address.h"
#include "base/log.h"
#include "base/thread.h"
#include "programs/nlm/portmap_protocol.h"
#include "rpc/message.h"

namespace rdmarpc::nlm {
namespace {

using namespace std::chrono_literals;

constexpr size_t max_sockets = 256;
/// Hosts that do not answer must leave sockets for the rest.
constexpr size_t max_sockets_for_host = 8;
/// Calls with `done` are bounded by the state that they are about.
constexpr size_t max_unfinished = 16384;
constexpr auto exchange_timeout = 2s;
constexpr auto first_retry = 100ms;
constexpr unsigned max_doublings = 5;

}  // namespace

uint16_t port_in(Bytes results, int family) {
  xdr::Decoder decoder(results);
  if (uint32_t port = 0; family == AF_INET) {
    return decoder(port) && port <= UINT16_MAX ? static_cast<uint16_t>(port) : 0;
  }
  Text address;
  return decoder(address) ? parse_universal(address.value).value_or(Address()).port() : 0;
}

Outbox::Outbox(uint16_t portmapper_port, std::function<bool(const Address&)> may_call)
    : portmapper_port_(portmapper_port),
      may_call_(std::move(may_call)),
      wake_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!wake_) {
    throw Error(fmt::format("cannot make an eventfd: {}; raise the limit on open files (ulimit -n)",
                            errno_text(errno)));
  }
}

void Outbox::start() {
  if (!thread_.joinable()) {
    thread_ = start_thread("lock-outbox", [this] { run(); });
  }
}

void Outbox::send(HostCall call) {
  const std::lock_guard lock(mutex_);
  if (stopping_ || (!call.done && unfinished_ >= max_unfinished)) {
    return;
  }
  const Clock::time_point give_up_at = Clock::now() + call.patience;
  arrivals_.push_back({std::move(call), give_up_at});
  ++unfinished_;
  ::eventfd_write(wake_.get(), 1);
}

void Outbox::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    arrivals_.clear();
  }
  ::eventfd_write(wake_.get(), 1);
  if (thread_.joinable()) {
    thread_.join();
  }
  jobs_.clear();
}

void Outbox::run() {
  while (true) {
    const size_t ended = jobs_.remove_if([](const Job& job) { return job.has_ended; });
    {
      const std::lock_guard lock(mutex_);
      if (stopping_) {
        return;
      }
      unfinished_ -= ended;
      jobs_.splice(jobs_.end(), arrivals_);
    }
    start_due(Clock::now());
    wait_and_step();
  }
}

void Outbox::start_due(Clock::time_point now) {
  std::map<std::array<uint8_t, 16>, size_t> sockets_by_host;
  size_t sockets = 0;
  for (const Job& job : jobs_) {
    if (job.attempt) {
      ++sockets_by_host[job.call.route.to.host_bytes()];
      ++sockets;
    }
  }
  for (Job& job : jobs_) {
    if (job.attempt || job.due > now) {
      continue;
    }
    size_t& of_host = sockets_by_host[job.call.route.to.host_bytes()];
    if (job.call.is_wanted && !job.call.is_wanted()) {
      job.has_ended = true;
    } else if (sockets < max_sockets && of_host < max_sockets_for_host) {
      ++sockets;
      ++of_host;
      ask_portmapper(job);
    } else if (now >= job.give_up_at) {
      end(job, std::nullopt);
    } else {
      job.due = now + first_retry;
    }
  }
}

void Outbox::wait_and_step() {
  std::vector<pollfd> sockets{{wake_.get(), POLLIN, 0}};
  std::vector<Job*> active;
  Clock::time_point due = Clock::now() + 1h;
  for (Job& job : jobs_) {
    due = std::min(due, job.due);
    if (job.attempt) {
      sockets.push_back({job.attempt->socket(), job.attempt->events(), 0});
      active.push_back(&job);
    }
  }
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(std::max(due - Clock::now(), Clock::duration()));
  ::poll(sockets.data(), sockets.size(), static_cast<int>(wait.count()));
  eventfd_t unused = 0;
  ::eventfd_read(wake_.get(), &unused);
  for (size_t i = 0; i < active.size(); ++i) {
    Job& job = *active[i];
    const bool is_about_to_call =
        job.port != 0 && job.attempt->state() == CallAttempt::State::connecting;
    if (is_about_to_call && job.call.is_wanted && !job.call.is_wanted()) {
      job.has_ended = true;
    } else if (sockets[i + 1].revents != 0) {
      job.attempt->step();
      follow(job);
    } else if (Clock::now() >= job.due) {
      retry(job);
    }
  }
}

void Outbox::begin(Job& job, uint16_t port, const CallHeader& header, Bytes arguments) {
  Route route = job.call.route;
  if (!job.call.is_local && !may_call_(route.to)) {
    end(job, std::nullopt);
    return;
  }
  CallHeader whole = header;
  whole.xid = static_cast<uint32_t>(xids_());
  whole.credential = {credential_.flavor, credential_.body};
  std::vector<std::byte> message(rpc::header_allowance + arguments.size());
  xdr::Encoder encoder(message);
  rpc::encode_call(encoder, whole);
  encoder(xdr::Raw{arguments});
  message.resize(encoder.size());
  route.to = route.to.with_port(port);
  job.attempt.emplace(route, std::move(message));
  job.due = Clock::now() + exchange_timeout;
  if (job.attempt->state() == CallAttempt::State::failed) {
    retry(job);
  }
}

void Outbox::ask_portmapper(Job& job) {
  const HostCall& call = job.call;
  // An rdmarpcd on the client may own NLM 4 in rpcbind, so every other try asks for the older one.
  const bool tries_older = call.program == nlm_program && job.failures % 2 == 1;
  const uint32_t version = tries_older ? older_nlm_version : call.version;
  job.port = 0;
  if (call.route.to.family() == AF_INET) {
    const uint32_t protocol = call.route.on_tcp ? IPPROTO_TCP : IPPROTO_UDP;
    begin(job, portmapper_port_,
          {0, portmap::program, portmap::getport.version, portmap::getport.number},
          encoded(portmap::Mapping{call.program, version, protocol}));
  } else {
    constexpr auto getaddr = portmap::getaddr(3);
    begin(job, portmapper_port_, {0, portmap::program, getaddr.version, getaddr.number},
          encoded(portmap::Binding{call.program, version, {call.route.on_tcp ? "tcp6" : "udp6"}}));
  }
}

void Outbox::follow(Job& job) {
  const HostCall& call = job.call;
  const CallAttempt::State state = job.attempt->state();
  if (state == CallAttempt::State::sent && job.port != 0 && call.one_way) {
    job.may_have_run = true;
    end(job, std::nullopt);
  } else if (state == CallAttempt::State::failed) {
    retry(job);
  } else if (state == CallAttempt::State::replied) {
    xdr::Decoder decoder(job.attempt->reply());
    const Status status = rpc::decode_reply(decoder);
    if (!status.ok()) {
      // The codes before this one say that the call did not run.
      if (status.code < Status::Code::system_err) {
        job.attempt.reset();
      }
      retry(job);
    } else if (job.port != 0) {
      end(job, decoder.rest());
    } else if (const uint16_t port = port_in(decoder.rest(), call.route.to.family()); port != 0) {
      job.port = port;
      begin(job, job.port, {0, call.program, call.version, call.procedure}, call.arguments);
    } else {
      retry(job);
    }
  }
}

void Outbox::retry(Job& job) {
  job.may_have_run |= job.port != 0 && job.attempt && job.attempt->was_sent();
  job.attempt.reset();
  const Clock::time_point now = Clock::now();
  if (now >= job.give_up_at) {
    end(job, std::nullopt);
    return;
  }
  job.due =
      job.failures == 0 ? now : now + first_retry * (1U << std::min(job.failures, max_doublings));
  ++job.failures;
}

void Outbox::end(Job& job, std::optional<Bytes> results) {
  if (job.call.done) {
    job.call.done({results, job.may_have_run});
  }
  job.attempt.reset();
  job.has_ended = true;
  job.due = {};
}

}  // namespace rdmarpc::nlm
