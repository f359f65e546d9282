// Recovery settles the calls of a connection that failed. Before any of them is sent again, the
// server is made to close that connection and to say what became of each call, so that none is
// still running.
#pragma once

#include <list>

#include "clnt/path_connection.h"

namespace rdmarpc::clnt {

using PathConnections = std::list<std::shared_ptr<PathConnection>>;

class Recovery {
 public:
  /// `resend` takes a call that may be sent again. `changed` asks for another advance().
  Recovery(Loop& loop, const PathConnections& connections,
           std::function<void(svc::OutgoingCall&)> resend, std::function<void()> changed);

  /// Takes a closed connection one step further. Returns true once it is settled.
  bool advance(PathConnection& failed);
  /// Lists the connections that the server should remember.
  rpc::session::Serials serials() const;
  uint64_t take_serial() { return ++last_serial_; }

  /// Tells whether a call that has been through recovery is still sure to run at most once on
  /// `connection`.
  bool is_safe(const svc::OutgoingCall& call, const PathConnection& connection) const;
  static void give_up(svc::OutgoingCall& call, const char* why);

 private:
  void fence(PathConnection& failed, PathConnection& through);
  void apply(PathConnection& failed, const std::vector<uint32_t>& xids,
             const std::vector<rpc::session::Fate>& fates);
  void settle_unknown(svc::OutgoingCall& call, const char* why);
  void settle_all_unknown(PathConnection& failed, const char* why);

  Loop& loop_;
  const PathConnections& connections_;
  std::function<void(svc::OutgoingCall&)> resend_;
  std::function<void()> changed_;
  uint64_t last_serial_ = 0;
  TimePoint wake_at_;
  Timer wake_;
};

}  // namespace rdmarpc::clnt
