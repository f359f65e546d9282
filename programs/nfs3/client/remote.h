#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "programs/nfs3/client.h"
#include "programs/nfs3/client/mount.h"

namespace rdmarpc::nfs3 {

struct RemoteFile {
  Handle handle;
  Attributes attributes;
};

/// What a Remote throws once it is connected.
class Failure : public Error {
 public:
  Failure(const std::string& context, std::string_view reason, NfsStat status)
      : Error(context + std::string(reason)), reason_at_(context.size()), status_(status) {}

  /// The message without "cannot ... URL: ".
  const char* reason() const { return what() + reason_at_; }
  /// ok unless the server refused.
  NfsStat status() const { return status_; }

 private:
  size_t reason_at_;
  NfsStat status_;
};

/// The server does not answer, so other files would fail in the same way.
class Unreachable : public Failure {
 public:
  using Failure::Failure;
};

/// A file on an NFS server, over one path or several, for one thread. Copies share the connection,
/// and other threads may use them.
///
/// A call whose reply is lost is sent again, whether or not the server still knows that it ran. So
/// make only calls that do no harm if they run twice.
class Remote {
 public:
  /// Connects. Throws Error.
  Remote(const Url& url, const AccessOptions& options);

  const AccessOptions& options() const { return options_; }
  const Caller& caller() const;
  const std::string& path() const { return url_.path; }
  /// Replaces the URL's path.
  void set_path(const std::string& path);
  /// Returns a copy whose path is `path`.
  Remote at(const std::string& path) const;
  /// The names in the URL's path.
  const std::vector<std::string>& names() const { return names_; }

  std::vector<std::string> exports();
  /// Mounts the export that holds the URL's path.
  Mountpoint mount();
  /// Follows the URL's path. If only its last name is missing, that gives nothing. `parent` is the
  /// directory above, unless that is not exported.
  std::optional<RemoteFile> resolve(const Mountpoint& from, std::optional<RemoteFile>& parent);
  RemoteFile resolve(const Mountpoint& from);
  std::optional<RemoteFile> lookup(const Handle& directory, const std::string& name);
  /// As lookup(), and the name must be there.
  RemoteFile find(const Handle& directory, const std::string& name);
  /// Finds a directory or makes it with `mode`, and says whether it has made it.
  std::pair<RemoteFile, bool> need_directory(const Handle& parent, const std::string& name,
                                             uint32_t mode);
  Attributes attributes(const Handle& file);
  /// Whether the server has NFSACL. The answer is kept.
  bool offers_acls();
  /// The size of each READ or WRITE: the server's limit, within ours.
  uint32_t piece_size(const Handle& file, uint32_t FsInfo::* limit);

  /// With an xid of its own, so that the call can be sent again.
  CallOptions call_options(std::optional<size_t> max_bulk = {});

  /// Keeps trying through JUKEBOX and lost connections. The results may hold any other status.
  template <class A, class R>
  Result<R> attempt(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments,
                    std::optional<size_t> max_bulk = {}) {
    Retry retry{call_options(max_bulk)};
    while (true) {
      Result<R> result = caller().call(procedure, arguments, retry.options);
      if ((result && result->status != NfsStat::jukebox) || !pause(retry, result.status())) {
        return result;
      }
    }
  }

  /// As attempt(), and it must succeed. `action` completes "cannot ... URL".
  template <class A, class R>
  Result<R> call(std::string_view action, const Procedure<A, R>& procedure,
                 const std::type_identity_t<A>& arguments, std::optional<size_t> max_bulk = {}) {
    Result<R> result = attempt(procedure, arguments, max_bulk);
    require(action, result->status);
    return result;
  }

  void require(std::string_view action, NfsStat status) const;
  [[noreturn]] void fail(std::string_view action, std::string_view cause,
                         NfsStat status = NfsStat::ok) const;
  [[noreturn]] void fail(std::string_view action, const Status& status) const;

  /// `hook` runs before each wait for another try, and may throw.
  void on_pause(std::function<void()> hook) { on_pause_ = std::move(hook); }
  /// Shortens the timeout of later calls, for cleaning up after a failure.
  void shorten_timeout();

 private:
  struct Retry {
    CallOptions options;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
    std::chrono::milliseconds delay{10};
  };

  enum class Offer { unknown, no, yes };

  struct Connection {
    /// One of these two is set. A Client fails at once where a Session would wait for a path.
    std::optional<Client> client;
    std::optional<Session> session;
    std::atomic<uint32_t> next_xid;
    std::atomic<Offer> acls{Offer::unknown};
  };

  std::string context_of(std::string_view action) const;
  /// Waits before the next try. False when JUKEBOX has lasted too long.
  bool pause(Retry& retry, const Status& status);
  const Caller& mount_server();
  std::vector<Path> paths_up() const;
  void connect_to_mount(const Path& path);
  /// Where this server may have MOUNT on a TCP socket.
  std::vector<Path> places_for_mount_on_tcp() const;
  /// Nothing if that fails, or if the NFS connection did not lead over an RDMA device.
  std::optional<Mountpoint> mount_again_over_tcp();

  Url url_;
  std::vector<std::string> names_;
  AccessOptions options_;
  std::shared_ptr<Connection> connection_ = std::make_shared<Connection>();
  /// The server has said that it does not believe our ids.
  bool is_anonymous_ = false;
  std::function<void()> on_pause_;
  std::shared_ptr<const Client> mount_client_;
};

}  // namespace rdmarpc::nfs3
