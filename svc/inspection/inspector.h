// A running server as an operator sees it. This is the interface of mgmt/, and not public.
//
// Everything may be used from any thread but the server's own. What lives on shards is copied
// there between two passes, so the data path takes no lock for it. A shard that does not get to
// that within `patience`, because a handler blocks it, makes the function throw Error.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/histogram.h"
#include "rdmarpc/server.h"
#include "svc/access_list.h"
#include "svc/calls/program_table.h"
#include "svc/inspection/event_log.h"
#include "svc/inspection/stuck_domains.h"
#include "svc/replay/sessions.h"
#include "xprt/transport_report.h"

namespace rdmarpc::svc {

struct ListenerReport {
  /// The URL has the real address and port.
  Url url;
  /// This says why it is not listening now, and is empty if it is.
  std::string waiting_for;
};

struct ConnectionReport {
  uint64_t id = 0;
  std::string scheme;
  Address peer;
  Address local;
  /// "connecting", "established", "draining", "closing", or "closed" while handlers hold its calls.
  std::string_view state;
  unsigned shard = 0;
  std::chrono::nanoseconds age{};
  std::chrono::nanoseconds idle{};
  size_t calls_in_flight = 0;
  uint64_t calls = 0;
  uint64_t inline_bytes = 0;
  uint64_t read_chunk_bytes = 0;
  uint64_t write_chunk_bytes = 0;
  uint64_t reply_chunk_bytes = 0;
  xprt::TransportReport transport;
};

struct CallReport {
  uint64_t connection = 0;
  Address peer;
  /// These are absent or empty until the call's header has been read.
  std::optional<uint32_t> xid;
  std::optional<ProcedureName> procedure;
  /// This is the principal's name, or else its uid.
  std::string user{};
  CallDescription description{};
  std::chrono::nanoseconds age{};
  /// "pool memory", "its arguments", "the handler", "a free worker", "the handler, on a worker",
  /// "a lock or another call", "the call that it repeats" or "its reply to be sent".
  std::string_view waiting_for;
};

struct ProcedureReport {
  ProcedureName name;
  /// This is false once its program has been removed. Its counts remain.
  bool served = true;
  bool blocking = false;
  bool idempotent = true;
  /// Calls that were answered, and those of them with an RPC error.
  uint64_t calls = 0;
  uint64_t errors = 0;
  /// From the call's arrival until its reply was handed to the transport.
  LatencyHistogram latency;
};

class Inspector {
 public:
  static constexpr std::chrono::seconds patience{3};

  /// The server must outlive this.
  explicit Inspector(Server& server) : server_(server) {}

  size_t shard_count() const;
  std::vector<Network> allowed() const { return access_list().allowed; }
  AccessList access_list() const;
  /// As Server::set_allowed(), but sets every field of the AccessList.
  void set_access_list(const AccessList& access) const;

  std::vector<ListenerReport> listeners() const;
  /// The listener's connections stay open. Throws InvalidArgument if there is no such listener.
  void stop_listening(std::string_view url) const;
  /// As Server::listen(). Every program is then served on UDP, until the server stops.
  Address listen_on_udp(const Address& address, const ListenOptions& options) const;
  /// As Acceptor::hold(). It does nothing once the server is stopping.
  void hold_new_connections(bool on) const;
  /// This stays true once the server has stopped.
  bool is_stopping() const;

  std::vector<ConnectionReport> connections() const;
  /// Returns false if there is no such connection.
  bool close_connection(uint64_t id, const std::string& reason) const;
  /// Removes every listener, and has each connection close once its calls are answered. It returns
  /// at once, and the server can listen again.
  void drain() const;

  /// Returns the oldest calls first.
  std::vector<CallReport> calls(size_t limit) const;
  /// Returns the totals since the start. A reader that wants to reset them subtracts.
  std::vector<ProcedureReport> procedures() const;

  std::vector<SessionReport> sessions() const;
  /// It asks no shard, and so never throws.
  std::vector<StuckDomain> stuck_domains() const;

  EventLog& events() const;

 private:
  Server& server_;
};

}  // namespace rdmarpc::svc
