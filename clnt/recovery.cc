#include "clnt/recovery.h"

namespace rdmarpc::clnt {
namespace {

namespace protocol = rpc::session;
using protocol::Fate;
using svc::OutgoingCall;

// FENCE is repeated at these intervals while a call is still running.
constexpr Duration first_ask_period = std::chrono::milliseconds(1);
constexpr Duration max_ask_period = std::chrono::milliseconds(200);

}  // namespace

Recovery::Recovery(Loop& loop, const Legs& legs, std::function<void(OutgoingCall&)> resend,
                   std::function<void()> changed)
    : loop_(loop),
      legs_(legs),
      resend_(std::move(resend)),
      changed_(std::move(changed)),
      wake_(changed_) {}

protocol::Serials Recovery::serials() const {
  protocol::Serials serials{.last = last_serial_};
  for (const std::shared_ptr<PathConnection>& leg : legs_) {
    if (serials.wanted.value.size() == protocol::max_serials) {
      // They ascend, so this leaves the rest out of the statement.
      serials.last = leg->serial() - 1;
      break;
    }
    serials.wanted.value.push_back(leg->serial());
  }
  return serials;
}

bool Recovery::advance(PathConnection& failed) {
  if (failed.in_flight() != 0 || failed.asking) {
    return false;
  }
  if (failed.incarnation() == 0) {
    settle_all_unknown(failed, "the server keeps no sessions");
    return true;
  }
  // Even without calls it is fenced: one that timed out may still be on its way.
  if (failed.fenced && failed.in_doubt.empty()) {
    return true;
  }
  if (loop_.now() < failed.ask_at) {
    if (!wake_.running() || failed.ask_at < wake_at_) {
      wake_at_ = failed.ask_at;
      wake_.start(loop_, wake_at_ - loop_.now());
    }
    return false;
  }
  bool newer_incarnation = false;
  PathConnection* through = nullptr;
  for (const std::shared_ptr<PathConnection>& leg : legs_) {
    if (leg->state() == PathConnection::State::ready &&
        leg->incarnation() == failed.incarnation()) {
      through = through == nullptr || leg->heard_at() > through->heard_at() ? leg.get() : through;
    } else if (leg->state() == PathConnection::State::ready &&
               leg->heard_at() >= failed.heard_at()) {
      newer_incarnation = true;
    }
  }
  if (through != nullptr) {
    ask(failed, *through);
  } else if (newer_incarnation) {
    settle_all_unknown(failed, "the server has restarted, or has forgotten the session");
    return true;
  }
  return false;
}

void Recovery::ask(PathConnection& failed, PathConnection& through) {
  protocol::FenceArguments arguments{failed.serial(), failed.last_reply_xid(), {}, serials()};
  std::vector<uint32_t>& xids = arguments.xids.value;
  for (auto call = failed.in_doubt.begin();
       call != failed.in_doubt.end() && xids.size() < protocol::max_xids; ++call) {
    xids.push_back(call->xid);
  }
  failed.asking = true;
  failed.asked_at = loop_.now();
  // It needs no deadline: heartbeats end it if its own connection goes silent.
  through.ask(
      protocol::fence, arguments, std::chrono::milliseconds::max(),
      [this, leg = failed.shared_from_this(), xids](const Result<protocol::FenceResults>& result) {
        leg->asking = false;
        if (result && result->value.size() == xids.size()) {
          apply(*leg, xids, result->value);
        } else if (result.status().code != Status::Code::connection_lost) {
          // Without the fence a resend could overtake its original, so try again.
          leg->ask_at = loop_.now() + max_ask_period;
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
          std::min(call.failover.resend_by, failed.asked_at + protocol::replay_period / 2);
      resend_(call);
    } else {
      settle_unknown(call, "the server no longer has its reply");
    }
  }
  failed.ask_period = any_settled
                          ? Duration{}
                          : std::clamp(failed.ask_period * 2, first_ask_period, max_ask_period);
  failed.ask_at = loop_.now() + failed.ask_period;
}

bool Recovery::is_safe(const OutgoingCall& call, const PathConnection& leg) const {
  const OutgoingCall::Failover& failover = call.failover;
  return failover.may_repeat || failover.incarnation == 0 ||
         (failover.incarnation == leg.incarnation() && loop_.now() < failover.resend_by);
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
