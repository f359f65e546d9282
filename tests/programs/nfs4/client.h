// A small client of NFS versions 4.1 and 4.2, which recovers from nothing by itself. It does not
// use Boost.Test, so the fuzzer and the soak share it. One thread at a time may use it.
#pragma once

#include <functional>
#include <map>

#include "rdmarpc/client.h"
#include "tests/programs/nfs4/compound.h"

namespace rdmarpc::nfs4::test {

inline constexpr uint32_t callback_program = 0x4000'0000;
inline constexpr Channel usual_channel{.max_request = 2 << 20,
                                       .max_response = 2 << 20,
                                       .max_cached_response = 4096,
                                       .max_operations = 64,
                                       .slots = 8};

struct Nfs4Options {
  std::string owner = "client";
  /// A client that has restarted has another.
  uint64_t verifier = 1;
  uint32_t minor_version = newest_minor_version;
  Channel fore = usual_channel;
  /// With this, the session has a backchannel. It gives the status of each callback, on the
  /// connection's thread.
  std::function<Stat(const CallbackArguments&)> on_callback{};
  ClientOptions rpc{.credential = Credential::sys({})};
  std::chrono::milliseconds timeout{120'000};
};

/// A file, and the stateid of an open or of a lock owner.
struct Opened {
  Handle file;
  Stateid stateid{};
  /// It is only an open's.
  Delegation delegation{};
};

/// An OPEN of the name that makes the file if need be, or else of the current file.
OpenArguments opening(const std::string& name = "", uint32_t access = share_both, uint32_t deny = 0,
                      const std::string& owner = "owner");
/// An OPEN of the current file after a restart of the server.
OpenArguments reclaiming(uint32_t access = share_both, uint32_t deny = 0,
                         const std::string& owner = "owner");
/// The first LOCK of an owner, through an open.
LockArguments locking(const Stateid& open, LockType type = LockType::write, uint64_t offset = 0,
                      uint64_t length = UINT64_MAX, const std::string& owner = "owner");

class Nfs4 {
 public:
  /// It has neither a connection nor a session yet.
  explicit Nfs4(Nfs4Options given = {}) : options(std::move(given)) {}

  /// Replaces the connection. The session stays, and a new backchannel needs bind().
  Nfs4& connect(const std::string& url);
  /// Later calls claim these ids. At first they claim root's.
  Nfs4& as(uint32_t uid, uint32_t gid, const std::vector<uint32_t>& groups = {});

  // The next four throw Refused.

  /// Makes a client id and a session, as at first and after a restart of the server.
  Nfs4& establish();
  /// As establish(), and says that there is nothing to reclaim.
  Nfs4& start();
  void complete_reclaim();
  /// Makes the connection carry the session's callbacks.
  void bind();

  Request exchange_id() const;
  Request create_session(uint32_t sequence) const;
  /// The operations behind the slot's next SEQUENCE, whose number this uses up.
  Request sequenced(const Request& operations, uint32_t slot = 0, bool cache_this = false);

  // The rest throw Unanswered if RPC itself fails.

  /// Sends the operations as they are.
  Reply send(const Request& request) const;
  /// As post_compound().
  void post(const Request& request) const;
  /// Sends the operations in the session.
  Reply once(const Request& operations, bool cache_this = false);
  /// As once(), and tries again on NFS4ERR_DELAY, as any client would.
  Reply call(const Request& operations);
  Stat status(const Request& operations) { return call(operations).status; }

  // The rest also throw Refused unless they succeed.

  Reply run(const Request& operations) { return call(operations).check(); }
  Handle find(std::string_view path);
  Handle find(const Handle& directory, const std::string& name);
  Handle make_directory(const Handle& parent, const std::string& name, uint32_t mode = 0777);
  Opened open(const Handle& where, const OpenArguments& arguments);
  /// Makes a file that holds `content`, and closes it.
  Handle create(const Handle& directory, const std::string& name, std::string_view content = "");
  void close(const Opened& open);
  Opened lock(const Handle& file, const LockArguments& arguments);
  void write(const Opened& file, std::string_view data, uint64_t offset = 0);
  std::string read(const Opened& file, uint64_t offset = 0, uint32_t count = 1 << 16);
  /// The names in a directory, from replies of at most `page_size` bytes.
  std::vector<std::string> list(const Handle& directory, uint32_t page_size = 8192);

  template <class T>
  T get(const Handle& file, Attribute which) {
    T value{};
    if (!xdr::Decoder(attribute(file, which))(value)) {
      throw Error("the attribute is missing, or has another type");
    }
    return value;
  }
  template <class T>
  Stat set(const Handle& file, Attribute which, const T& value) {
    return status(at(file).add(op::setattr, {anonymous_stateid, attributes({which}, value)}));
  }

  Nfs4Options options;
  /// A test may put any Caller here in place of connect().
  std::shared_ptr<const Caller> connection;
  uint64_t client_id = 0;
  CreateSessionResults session;
  /// The last sequence number of each slot that has been used.
  std::map<uint32_t, uint32_t> sequences;

 private:
  Data attribute(const Handle& file, Attribute which);
  CallOptions call_options() const;
};

Handle handle_in(const Reply& reply, size_t nth = 0);

}  // namespace rdmarpc::nfs4::test
