#include "clnt/recovery.h"

namespace rdmarpc::clnt {
namespace {

namespace protocol = rpc::session;
using protocol::Fate;
using svc::OutgoingCall;

// FENCE is repeated at these intervals while a call is still running.
constexpr Duration first_fence_period = std::chrono::milliseconds(1);
constexpr Duration max_fence_period = std::chrono::milliseconds(200);

}  // namespace

Recovery::Recovery(Loop& loop, const PathConnections& connections,
                   std::function<void(OutgoingCall&)> resend, std::function<void()> changed)
    : loop_(loop),
      connections_(connections),
      resend_(std::move(resend)),
      changed_(std::move(changed)),
      wake_(changed_) {}

protocol::Serials Recovery::serials() const {
  protocol::Serials serials{.last = last_serial_};
  for (const std::shared_ptr<PathConnection>& connection : connections_) {
    if (serials.wanted.value.size() == protocol::max_serials) {
      // The serials ascend, so lowering `last` keeps the server from forgetting the connections
      // that do not fit in the list.
      serials.last = connection->serial() - 1;
      break;
    }
    serials.wanted.value.push_back(connection->serial());
  }
  return serials;
}

bool Recovery::advance(PathConnection& failed) {
  if (failed.in_flight() != 0 || failed.fence_in_flight) {
    return false;
  }
  if (failed.incarnation() == 0) {
    settle_all_unknown(failed, "the server keeps no sessions");
    return true;
  }
  // A connection without calls is fenced too, since a call that timed out may still be on its way.
  if (failed.fenced && failed.in_doubt.empty()) {
    return true;
  }
  if (loop_.now() < failed.next_fence_at) {
    if (!wake_.running() || failed.next_fence_at < wake_at_) {
      wake_at_ = failed.next_fence_at;
      wake_.start(loop_, wake_at_ - loop_.now());
    }
    return false;
  }
  bool newer_incarnation = false;
  PathConnection* through = nullptr;
  for (const std::shared_ptr<PathConnection>& connection : connections_) {
    if (connection->state() == PathConnection::State::ready &&
        connection->incarnation() == failed.incarnation()) {
      through = through == nullptr || connection->heard_at() > through->heard_at()
                    ? connection.get()
                    : through;
    } else if (connection->state() == PathConnection::State::ready &&
               connection->heard_at() >= failed.heard_at()) {
      newer_incarnation = true;
    }
  }
  if (through != nullptr) {
    fence(failed, *through);
  } else if (newer_incarnation) {
    settle_all_unknown(failed, "the server has restarted, or has forgotten the session");
    return true;
  }
  return false;
}

void Recovery::fence(PathConnection& failed, PathConnection& through) {
  protocol::FenceArguments arguments{failed.serial(), failed.last_reply_xid(), {}, serials()};
  std::vector<uint32_t>& xids = arguments.xids.value;
  for (auto call = failed.in_doubt.begin();
       call != failed.in_doubt.end() && xids.size() < protocol::max_xids; ++call) {
    xids.push_back(call->xid);
  }
  failed.fence_in_flight = true;
  failed.fence_sent_at = loop_.now();
  // FENCE needs no deadline: heartbeats end it if its own connection goes silent.
  through.control_call(protocol::fence, arguments, std::chrono::milliseconds::max(),
                       [this, connection = failed.shared_from_this(),
                        xids](const Result<protocol::FenceResults>& result) {
                         connection->fence_in_flight = false;
                         if (result && result->value.size() == xids.size()) {
                           apply(*connection, xids, result->value);
                         } else if (result.status().code != Status::Code::connection_lost) {
                           // Without the fence a resend could overtake its original, so try
                           // again.
                           connection->next_fence_at = loop_.now() + max_fence_period;
                         }
                         changed_();
                       });
}

void Recovery::apply(PathConnection& failed, const std::vector<uint32_t>& xids,
                     const std::vector<Fate>& fates) {
  failed.fenced = true;
  bool any_settled = false;
  for (size_t i = 0; i < xids.size(); ++i) {
    const auto found = std::ranges::find(failed.in_doubt, xids[i], &xprt::Request::xid);
    if (found == failed.in_doubt.end()) {
      continue;  // Its deadline has passed meanwhile.
    }
    auto& call = static_cast<OutgoingCall&>(*found);
    call.unlink();
    any_settled |= fates[i] != Fate::running;
    if (fates[i] == Fate::running) {
      failed.in_doubt.push_back(call);
    } else if (fates[i] == Fate::never_ran) {
      resend_(call);
    } else if (fates[i] == Fate::reply_kept) {
      call.failover.incarnation = failed.incarnation();
      call.failover.resend_by =
          std::min(call.failover.resend_by, failed.fence_sent_at + protocol::replay_period / 2);
      resend_(call);
    } else {
      settle_unknown(call, "the server no longer has its reply");
    }
  }
  failed.fence_period =
      any_settled ? Duration{}
                  : std::clamp(failed.fence_period * 2, first_fence_period, max_fence_period);
  failed.next_fence_at = loop_.now() + failed.fence_period;
}

bool Recovery::is_safe(const OutgoingCall& call, const PathConnection& connection) const {
  const OutgoingCall::Failover& failover = call.failover;
  return failover.may_repeat || failover.incarnation == 0 ||
         (failover.incarnation == connection.incarnation() && loop_.now() < failover.resend_by);
}

void Recovery::give_up(OutgoingCall& call, const char* why) {
  call.end({.code = Status::Code::outcome_unknown, .detail = why});
}

void Recovery::settle_unknown(OutgoingCall& call, const char* why) {
  if (call.failover.may_repeat) {
    resend_(call);
  } else {
    give_up(call, why);
  }
}

void Recovery::settle_all_unknown(PathConnection& failed, const char* why) {
  while (!failed.in_doubt.empty()) {
    settle_unknown(static_cast<OutgoingCall&>(take_front(failed.in_doubt)), why);
  }
}

}  // namespace rdmarpc::clnt
