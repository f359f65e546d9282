#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "programs/nfs3/client.h"
#include "programs/nfs3/protocol.h"

namespace rdmarpc::nfs3 {

struct RemoteFile {
  Handle handle;
  Attributes attributes;
};

/// A connection to an NFS server, for one thread. What fails throws Error, naming the URL.
class Session {
 public:
  Session(const Url& url, const AccessOptions& options);

  const AccessOptions& options() const { return options_; }
  const Client& client() const { return client_; }
  /// The names in the URL's path.
  const std::vector<std::string>& names() const { return names_; }

  std::vector<std::string> exports();
  /// Mounts the export that holds the URL's path and follows the path. If only its last name is
  /// missing, that gives nothing. `parent` is the directory above, unless that is not exported.
  std::optional<RemoteFile> resolve(std::optional<RemoteFile>& parent);
  RemoteFile resolve();
  std::optional<RemoteFile> lookup(const Handle& directory, const std::string& name);
  Attributes attributes(const Handle& file);

  /// With an xid of its own, so that the call can be sent again.
  CallOptions call_options(std::optional<size_t> max_bulk = {});

  /// Keeps trying through JUKEBOX and lost connections. The results may hold any other status.
  template <class A, class R>
  Result<R> attempt(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments,
                    std::optional<size_t> max_bulk = {}) {
    Retry retry{call_options(max_bulk)};
    while (true) {
      Result<R> result = client_.call(procedure, arguments, retry.options);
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
  [[noreturn]] void fail(std::string_view action, std::string_view cause) const;

  /// From now on nothing is tried for long: for cleaning up after a failure.
  void lose_patience();

 private:
  struct Retry {
    CallOptions options;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
    std::chrono::milliseconds delay{10};
  };

  /// Waits before the next try. False when JUKEBOX has lasted too long.
  bool pause(Retry& retry, const Status& status);
  const Client& mount_client();
  uint16_t ask_rpcbind() const;
  Handle mount(const std::string& path);

  Url url_;
  std::vector<std::string> names_;
  AccessOptions options_;
  uint32_t next_xid_;
  Client client_;
  std::unique_ptr<Client> mount_client_;
};

}  // namespace rdmarpc::nfs3
