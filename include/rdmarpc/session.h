// A client that keeps working when a path to its server fails. docs/sessions.md lists the
// guarantees.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/address.h"
#include "rdmarpc/caller.h"
#include "rdmarpc/options.h"
#include "rdmarpc/program.h"

namespace rdmarpc {

/// One way to the server.
struct Path {
  std::string url;
  /// The local address to connect from.
  std::optional<Address> source{};
  /// The path may have 1 to 64 connections.
  unsigned connections = 1;
  /// Of the paths that are up, calls use those with the lowest number. Absent: 1 for tcp://, and
  /// otherwise 0.
  std::optional<unsigned> priority{};
};

struct PathStatus {
  uint64_t id = 0;
  Path path;
  /// The path is up while this is not 0.
  unsigned connections_up = 0;
  /// Why a connection last failed.
  std::string last_error{};
  uint64_t in_flight = 0;
  /// Calls sent on this path, and those of them that had been on a failed one before.
  uint64_t calls = 0;
  uint64_t resends = 0;
  uint64_t heartbeats = 0;
  /// Connections that were up and failed.
  uint64_t failures = 0;
};

enum class PathPolicy { round_robin, fewest_in_flight };

struct SessionOptions {
  TransportOptions transport;
  Credential credential;
  PathPolicy policy = PathPolicy::fewest_in_flight;
  /// Calls that may wait while every path is congested or down. More end with `congested`.
  size_t max_queued = 4096;

  /// A connection that has been quiet for this long is sent a NULL call.
  std::chrono::milliseconds heartbeat_interval{500};
  /// If nothing at all then arrives for this long, its path has failed.
  std::chrono::milliseconds heartbeat_timeout{1000};
  /// The longest pause between attempts to connect.
  std::chrono::milliseconds max_backoff{2000};

  /// A path has come up or gone down. Runs on the session's thread, and must not block or use
  /// anything of the session but call_async().
  std::function<void(const PathStatus&)> on_path_change;
};

/// Several paths to one server. Calls on a connection that fails are sent again on another, with
/// the same xid, and the session reconnects in the background. It chooses every xid itself.
///
/// The functions below may be used from any thread, but not in a callback or a handler. After
/// fork() a Session behaves as a Client does.
class Session final : public Caller {
 public:
  /// Returns once a path is up. Throws Error if the first attempt on every path fails.
  explicit Session(const std::vector<Path>& paths, SessionOptions options = {});
  /// Takes URLs separated by commas.
  explicit Session(std::string_view urls, SessionOptions options = {});
  /// Ends the asynchronous calls in flight with connection_lost. Must not run in one of their
  /// callbacks, nor while another thread is in a blocking call.
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Returns the path's id at once, and connects in the background. Throws Error. A session has at
  /// most 256 connections in all.
  uint64_t add_path(const Path& path);
  /// The path's calls finish first, in the background. Throws InvalidArgument for the last path.
  void remove_path(uint64_t id);
  std::vector<PathStatus> paths() const;

  /// These work as those of a Client do.
  void add(Program program);
  std::map<std::string, uint64_t> counters() const;

 private:
  detail::CallPointer run(const detail::CallSpec& spec, const CallOptions& options) const override;
  void start(const detail::CallSpec& spec, const CallOptions& options,
             Completion done) const override;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc
