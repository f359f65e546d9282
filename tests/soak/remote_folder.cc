#include <algorithm>
#include <random>

#include "base/log.h"
#include "programs/echo/echo.h"
#include "programs/nfs3/mount_protocol.h"
#include "rdmarpc/client.h"
#include "rdmarpc/session.h"
#include "tests/soak/folder.h"

namespace rdmarpc::soak {
namespace {

using namespace nfs3;
using namespace std::chrono_literals;

class RemoteFolder final : public Folder {
 public:
  RemoteFolder(std::shared_ptr<const Caller> server, std::chrono::milliseconds timeout,
               const std::string& path, Ledger& ledger)
      : server_(std::move(server)), timeout_(timeout), ledger_(ledger) {
    folder_ = call(proc::mnt, {path})->ok.handle;
    file_ = call(proc::lookup, {folder_, "data"})->ok.handle;
  }

  void write(uint64_t offset, Bytes data, uint64_t choice) override {
    const auto stable = static_cast<Stable>(choice % 3);
    while (!data.empty()) {
      const auto size = static_cast<uint32_t>(data.size());
      const uint32_t done = call(proc::write, {file_, offset, size, stable, {data}})->ok.count;
      offset += done;
      data = data.subspan(done);
    }
    if (stable == Stable::unstable) {
      std::ignore = call(proc::commit, {file_});
    }
  }

  size_t read(uint64_t offset, std::span<std::byte> into) override {
    size_t done = 0;
    for (bool eof = false; !eof && done < into.size();) {
      const auto size = static_cast<uint32_t>(std::min<size_t>(into.size() - done, max_transfer));
      const auto result = call(proc::read, {file_, offset + done, size}, NfsStat::ok, size);
      std::ranges::copy(result->ok.data.bytes, into.subspan(done).begin());
      done += result->ok.data.bytes.size();
      eof = result->ok.eof;
    }
    return done;
  }

  void resize(uint64_t size) override {
    std::ignore = call(proc::setattr, {file_, {.size = size}});
  }

  void create(const std::string& name) override {
    std::ignore =
        call(proc::create, {{folder_, name}, CreateArguments::Mode::guarded, {.mode = 0644}},
             NfsStat::exist);
  }

  void rename(const std::string& from, const std::string& to) override {
    std::ignore = call(proc::rename, {{folder_, from}, {folder_, to}}, NfsStat::noent);
  }

  void remove(const std::string& name) override {
    std::ignore = call(proc::remove, {folder_, name}, NfsStat::noent);
  }

  std::set<std::string> list() override {
    std::set<std::string> names;
    ReaddirplusArguments next{folder_, 0, 0, max_listing, max_listing};
    for (bool eof = false; !eof;) {
      const auto page = call(proc::readdirplus, next);
      for (const EntryPlus& each : page->ok.entries.items) {
        names.insert(each.entry.name);
        next.cookie = each.entry.cookie;
      }
      eof = page->ok.eof;
    }
    return names;
  }

  void echo(Bytes data) override {
    if (!std::ranges::equal(deliver(echo::echo, {data}, data.size())->bytes, data)) {
      throw Error(fmt::format("an echo of {} bytes differs", data.size()));
    }
  }

 private:
  /// Sends a call until it is answered. The driver decides what is a hang.
  template <class A, class R>
  Result<R> deliver(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments,
                    std::optional<size_t> max_bulk) {
    const CallOptions options{.timeout = timeout_, .max_bulk = max_bulk, .xid = next_xid_++};
    while (true) {
      Result<R> result = server_->call(procedure, arguments, options);
      const Status::Code code = result.status().code;
      if (result) {
        return result;
      }
      if (code == Status::Code::connection_lost || code == Status::Code::outcome_unknown) {
        may_have_run_ = true;
      } else if (code == Status::Code::timed_out) {
        may_have_run_ = true;
        ++ledger_.timeouts;
      } else if (code != Status::Code::cannot_connect) {
        throw Error(fmt::format("{}: {}", procedure.name, result.status().message()));
      }
      ++ledger_.setbacks;
      back_off();
    }
  }

  /// `if_repeated` is what a second run gets, and is accepted only after a reply was lost.
  template <class A, class R>
  Result<R> call(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments,
                 NfsStat if_repeated = NfsStat::ok, std::optional<size_t> max_bulk = {}) {
    may_have_run_ = false;
    while (true) {
      Result<R> result = deliver(procedure, arguments, max_bulk);
      const NfsStat status = result->status;
      if (status == NfsStat::ok || (status == if_repeated && may_have_run_)) {
        return result;
      }
      if (status != NfsStat::jukebox && status != NfsStat::nospc) {
        throw Error(fmt::format("{}: {}", procedure.name, status_text(status)));
      }
      ++(status == NfsStat::nospc ? ledger_.no_space : ledger_.setbacks);
      back_off();
    }
  }

  std::shared_ptr<const Caller> server_;
  std::chrono::milliseconds timeout_;
  Ledger& ledger_;
  Handle folder_;
  Handle file_;
  uint32_t next_xid_ = std::random_device()();
  bool may_have_run_ = false;
};

bool is_session(const std::string& urls) { return urls.find(',') != std::string::npos; }

std::shared_ptr<const Caller> connect(const std::string& urls, Ledger& ledger) {
  const TransportOptions transport{.handshake_timeout = 2s, .spin = 0us};
  const Credential credential = Credential::of_process();
  if (!is_session(urls)) {
    return std::make_shared<Client>(urls, ClientOptions{transport, credential, {}});
  }
  return std::make_shared<Session>(
      urls, SessionOptions{.transport = transport,
                           .credential = credential,
                           .max_backoff = 200ms,
                           .on_path_change = [&ledger](const PathStatus& path) {
                             ledger.path_is_up[path.path.url.starts_with("tcp:") ? 1 : 0] =
                                 path.connections_up;
                           }});
}

}  // namespace

OpenFolder remote_folders(const std::string& urls, Ledger& first) {
  // On RoCE the server's end can fail unannounced, and a Client has no heartbeat to show it.
  const bool needs_timeout = urls.starts_with("rdma:") && !is_session(urls);
  const std::chrono::milliseconds timeout = needs_timeout ? 20s : 24h;
  while (true) {
    try {
      return [server = connect(urls, first), timeout](const std::string& path, Ledger& ledger) {
        return std::make_unique<RemoteFolder>(server, timeout, path, ledger);
      };
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error&) {
      ++first.setbacks;
      back_off();
    }
  }
}

}  // namespace rdmarpc::soak
