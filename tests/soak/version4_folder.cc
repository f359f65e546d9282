// A client of NFS version 4.2 for each folder. It keeps `data` open and locked, and must get both
// back after every restart of the server.
#include <random>

#include "tests/programs/nfs4/client.h"
#include "tests/soak/folder.h"

namespace rdmarpc::soak {
namespace {

using nfs4::Stat;
using nfs4::test::at;
using nfs4::test::Reply;
using nfs4::test::Request;
namespace op = nfs4::op;

/// The server has restarted.
struct SessionLost {};

class Version4Folder final : public Folder {
 public:
  Version4Folder(const std::string& url, std::string path, Ledger& ledger)
      : path_(std::move(path)), ledger_(ledger) {
    // Each life of a stream has the same name, so the server ends the state of the last one.
    nfs_.options.owner = url + path_.substr(path_.rfind('-'));
    nfs_.options.verifier = random_();
    nfs_.options.rpc = {{.handshake_timeout = std::chrono::seconds(2), .spin = {}},
                        Credential::of_process()};
    // On RoCE the server's end can fail unannounced.
    nfs_.options.timeout = std::chrono::seconds(url.starts_with("rdma:") ? 20 : 86'400);
    while (!try_to_connect(url)) {
      put_off();
    }
    call([] { return Request(); });
  }

  void write(uint64_t offset, Bytes data, uint64_t choice) override {
    const auto stable = static_cast<nfs4::Stable>(choice % 3);
    while (!data.empty()) {
      const Reply reply = call([&] {
        return at(file_).add(op::write, {lock_, offset, stable, {data}}).add(op::commit);
      });
      offset += reply(op::write).count;
      data = data.subspan(reply(op::write).count);
    }
  }

  size_t read(uint64_t offset, std::span<std::byte> into) override {
    size_t done = 0;
    for (bool eof = false; !eof && done < into.size();) {
      const auto size = static_cast<uint32_t>(std::min<size_t>(into.size() - done, 1 << 20));
      const Reply reply =
          look([&] { return at(file_).add(op::read, {open_, offset + done, size}); });
      const nfs4::ReadResults& results = reply(op::read);
      std::ranges::copy(results.data.bytes, into.subspan(done).begin());
      done += results.data.bytes.size();
      eof = results.eof;
    }
    return done;
  }

  void resize(uint64_t size) override {
    const nfs4::AttributeList wanted = nfs4::test::attributes({nfs4::Attribute::size}, size);
    call([&] { return at(file_).add(op::setattr, {open_, wanted}); });
  }

  void create(const std::string& name) override {
    nfs4::OpenArguments arguments = nfs4::test::opening(name);
    arguments.how.mode = nfs4::OpenHow::Mode::exclusive_with_attributes;
    arguments.how.verifier = random_();
    call([&] {
      return at(folder_).add(op::open, arguments).add(op::close, {0, nfs4::current_stateid});
    });
  }

  void rename(const std::string& from, const std::string& to) override {
    call([&] { return at(folder_).add(op::savefh).add(op::rename, {from, to}); }, Stat::noent);
  }

  void remove(const std::string& name) override {
    call([&] { return at(folder_).add(op::remove, name); }, Stat::noent);
  }

  std::set<std::string> list() override {
    std::set<std::string> names{".", ".."};
    nfs4::ReaddirArguments next{0, 0, 512, 512, {nfs4::Attribute::size}};
    for (bool eof = false; !eof;) {
      const Reply reply = look([&] { return at(folder_).add(op::readdir, next); });
      for (const nfs4::DirectoryEntry& entry : reply(op::readdir).entries.items) {
        names.insert(entry.name);
        next.cookie = entry.cookie;
      }
      eof = reply(op::readdir).eof;
    }
    return names;
  }

  void check_lock() override {
    const Reply reply = look([&] { return at(file_).add(op::lockt); }, Stat::denied);
    if (reply.status != Stat::denied) {
      throw Error("the lock has gone");
    }
  }

  void finish() override {
    call([&] { return at(file_).add(op::close, {0, open_}); });
    deliver(Request().add(op::destroy_session, nfs_.session.session));
    deliver(Request().add(op::destroy_clientid, nfs_.client_id));
  }

 private:
  /// It is made anew for each try, since a restart changes the stateids.
  using Operations = std::function<Request()>;

  void put_off() {
    ++ledger_.setbacks;
    back_off();
  }

  bool try_to_connect(const std::string& url) {
    try {
      nfs_.connect(url);
      return true;
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error&) {
      return false;
    }
  }

  /// Sends a request until it is answered, and not merely put off by its first operation.
  Reply deliver(const Request& request) {
    for (;; put_off()) {
      try {
        Reply reply = nfs_.send(request);
        if (reply.status != Stat::delay || reply.entries.size() > 1) {
          return reply;
        }
      } catch (const nfs4::test::Unanswered& failure) {
        using enum Status::Code;
        if (failure.code != connection_lost && failure.code != timed_out &&
            failure.code != cannot_connect) {
          throw;
        }
        ledger_.timeouts += failure.code == timed_out ? 1 : 0;
      }
    }
  }

  Reply in_session(const Request& operations, bool cache_this = true) {
    while (true) {
      Reply reply = deliver(nfs_.sequenced(operations, 0, cache_this));
      if (reply.status == Stat::badsession) {
        throw SessionLost();
      }
      if (reply.status == Stat::nospc) {
        ++ledger_.no_space;
        back_off();
      } else if (reply.status == Stat::delay || reply.status == Stat::grace ||
                 (reply.status == Stat::retry_uncached_rep && !cache_this)) {
        put_off();
      } else {
        return reply;
      }
    }
  }

  void make_session() {
    const nfs4::ExchangeResults given = deliver(nfs_.exchange_id())(op::exchange_id);
    nfs_.client_id = given.client_id;
    const Reply reply = deliver(nfs_.create_session(given.sequence));
    if (reply.status == Stat::stale_clientid) {
      throw SessionLost();
    }
    nfs_.session = reply(op::create_session);
    nfs_.sequences.clear();
  }

  void take_lock(bool reclaim) {
    const nfs4::OpenArguments open = reclaim ? nfs4::test::reclaiming() : nfs4::test::opening();
    open_ = in_session(at(file_).add(op::open, open))(op::open).stateid;
    nfs4::LockArguments lock = nfs4::test::locking(open_);
    lock.reclaim = reclaim;
    lock_ = in_session(at(file_).add(op::lock, lock))(op::lock).stateid;
  }

  void recover() {
    make_session();
    if (has_lock_) {
      take_lock(true);
    }
    in_session(Request().add(op::reclaim_complete, false)).check();
    if (!has_lock_) {
      const Reply found = in_session(
          nfs4::test::at_path(path_).add(op::getfh).add(op::lookup, "data").add(op::getfh));
      folder_ = nfs4::test::handle_in(found);
      file_ = nfs4::test::handle_in(found, 1);
      take_lock(false);
      has_lock_ = true;
    }
  }

  Reply across_restarts(const Operations& operations, bool cache_this) {
    while (true) {
      try {
        if (!has_session_) {
          recover();
          has_session_ = true;
        }
        return in_session(operations(), cache_this);
      } catch (const SessionLost&) {
        has_session_ = false;
        ++lost_sessions_;
      }
    }
  }

  Reply look(const Operations& operations, Stat also_good = Stat::ok) {
    const Reply reply = across_restarts(operations, false);
    return reply.status == also_good ? reply : reply.check();
  }

  /// `if_repeated` is what a second run gets. A session prevents that, however many replies are
  /// lost, so it is accepted only after a restart of the server.
  Reply call(const Operations& operations, Stat if_repeated = Stat::ok) {
    const size_t lost_before = lost_sessions_;
    const Reply reply = across_restarts(operations, true);
    return reply.status == if_repeated && lost_sessions_ != lost_before ? reply : reply.check();
  }

  const std::string path_;
  Ledger& ledger_;
  std::mt19937_64 random_{std::random_device()()};
  nfs4::test::Nfs4 nfs_;
  nfs4::test::Handle folder_;
  nfs4::test::Handle file_;
  nfs4::Stateid open_;
  nfs4::Stateid lock_;
  bool has_session_ = false;
  bool has_lock_ = false;
  size_t lost_sessions_ = 0;
};

}  // namespace

OpenFolder version4_folders(const std::string& url) {
  return [url](const std::string& path, Ledger& ledger) {
    return std::make_unique<Version4Folder>(url, path, ledger);
  };
}

}  // namespace rdmarpc::soak
