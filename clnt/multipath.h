// A Multipath is a session without its threads: its paths, their connections, and the choice among
// them. It is used on its shard's loop, and must last until Shard::is_inactive() is true.
//
// A call is in exactly one place: the queue, a connection, or the `in_doubt` list of a closed
// connection. Its deadline runs in all three.
#pragma once

#include <random>

#include "clnt/path_state.h"
#include "clnt/recovery.h"

namespace rdmarpc::clnt {

class Multipath final : public svc::Route, private PathConnection::Owner {
 public:
  /// `seed` is for the jitter alone. Throws InvalidArgument.
  Multipath(svc::Shard& shard, SessionOptions options, uint64_t seed);

  /// Adding and removing throw InvalidArgument.
  uint64_t add_path(const Path& path, svc::Resolved target);
  void remove_path(uint64_t id);
  std::vector<PathStatus> paths() const;

  /// `done` gets nothing once the session is ready for calls, or why every path has failed.
  void await_start(std::function<void(std::optional<Error>)> done);
  /// Ends its calls, tells the server, closes its connections, and then runs `done`.
  void close(std::function<void()> done);

  bool has_calls() const { return calls_ != 0; }

 private:
  xprt::Connection* connection() override { return nullptr; }
  bool submit(svc::OutgoingCall& call) override;
  bool intercept(svc::OutgoingCall& call, Status& status) override;

  const SessionOptions& options() const override { return options_; }
  uint32_t take_xid() override { return next_xid(); }
  rpc::session::BindArguments bind_arguments(const PathConnection& connection) const override;
  void ready(PathConnection& connection) override;
  void closed(PathConnection& connection, bool was_ready,
              const xprt::Connection& transport) override;
  void silent(PathConnection& connection, const std::string& reason) override;
  void progressed() override;

  void connect(const std::shared_ptr<PathState>& path);
  void announce(const PathState& path) const;
  void check_start();
  PathConnection* choose();
  void advance();
  void settle_connections();
  void close_connections();

  svc::Shard& shard_;
  const SessionOptions options_;
  rpc::session::Id id_{};
  std::string host_name_;
  std::minstd_rand jitter_;
  std::shared_ptr<ClientAccount> account_ = std::make_shared<ClientAccount>();

  std::vector<std::shared_ptr<PathState>> paths_;
  uint64_t last_path_id_ = 0;
  size_t next_path_ = 0;
  /// The connections are in the order of their serials.
  PathConnections connections_;
  Recovery recovery_;

  List<xprt::Request> queue_;
  List<xprt::Request> resends_;
  /// An intrusive list would take linear time to count `queue_`.
  size_t queued_ = 0;
  size_t calls_ = 0;
  bool closed_ = false;
  bool needs_settling_ = false;
  Deferred advance_;
  Timer recheck_;

  std::function<void(std::optional<Error>)> on_start_;
  Timer start_grace_;
};

}  // namespace rdmarpc::clnt
