// Settling the calls of a connection that failed. Before any of them is sent again, the server is
// made to close that connection and to say what became of each, so that none is still running.
#pragma once

#include <list>

#include "clnt/leg.h"

namespace rdmarpc::clnt {

using Legs = std::list<std::shared_ptr<Leg>>;

class Recovery {
 public:
  /// `resend` takes a call that may be sent again. `changed` asks for another advance().
  Recovery(xprt::Loop& loop, const Legs& legs, std::function<void(svc::OutgoingCall&)> resend,
           std::function<void()> changed);

  /// Takes a closed leg one step further. Returns true once it is settled.
  bool advance(Leg& failed);
  /// The connections that the server should remember.
  rpc::session::Serials serials() const;
  uint64_t take_serial() { return ++last_serial_; }

  /// Whether a call that has been through recovery is still sure to run at most once on `leg`.
  bool is_safe(const svc::OutgoingCall& call, const Leg& leg) const;
  static void give_up(svc::OutgoingCall& call, const char* why);

 private:
  void ask(Leg& failed, Leg& through);
  void apply(Leg& failed, const std::vector<uint32_t>& xids,
             const std::vector<rpc::session::Fate>& fates);
  void settle_unknown(svc::OutgoingCall& call, const char* why);
  void settle_all_unknown(Leg& failed, const char* why);

  xprt::Loop& loop_;
  const Legs& legs_;
  std::function<void(svc::OutgoingCall&)> resend_;
  std::function<void()> changed_;
  uint64_t last_serial_ = 0;
  xprt::TimePoint wake_at_;
  xprt::Timer wake_;
};

}  // namespace rdmarpc::clnt
