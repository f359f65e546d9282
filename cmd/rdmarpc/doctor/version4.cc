#include <random>

#include "base/log.h"
#include "cmd/rdmarpc/doctor/doctor.h"
#include "fs/paths.h"
#include "programs/nfs4/protocol/operations.h"
#include "rdmarpc/transport_traits.h"

namespace rdmarpc::cmd {
namespace {

namespace op = nfs4::op;

constexpr const char* version4_step = "NFSv4";
constexpr uint32_t probe_message_size = 3072;

struct CompoundRequest {
  std::string tag{};
  uint32_t minor_version = 0;
  uint32_t count = 0;
  xdr::Raw operations{};
};

struct CompoundReply {
  nfs4::Stat status = nfs4::Stat::ok;
  std::string tag{};
  uint32_t count = 0;
  xdr::Raw results{};
};

constexpr Procedure<CompoundRequest, CompoundReply> compound{nfs4::nfs_program,
                                                             nfs4::nfs_version,
                                                             nfs4::compound_procedure,
                                                             "COMPOUND",
                                                             {probe_message_size}};

/// A client that lasts for one look-up, and takes no state.
class Version4Probe {
 public:
  Version4Probe(Checkup& checkup, const Client& server, std::chrono::milliseconds timeout)
      : checkup_(checkup), server_(server), timely_{.timeout = timeout} {}

  uint32_t minor_version() const { return minor_version_; }

  /// Returns the first status that is not ok. Throws Error if a call fails.
  nfs4::Stat look_up(const std::string& path) {
    nfs4::ExchangeResults client;
    nfs4::Stat status = exchange_id(client);
    if (status == nfs4::Stat::minor_vers_mismatch) {
      minor_version_ = 1;
      status = exchange_id(client);
    }
    if (failed(status)) {
      return status;
    }
    const nfs4::Channel terms{.max_request = probe_message_size,
                              .max_response = probe_message_size,
                              .max_cached_response = probe_message_size,
                              .max_operations = 8,
                              .slots = 1};
    nfs4::CreateSessionResults created;
    status = call_alone(op::create_session,
                        {client.client_id, client.sequence, 0, terms, terms, {0, {{}}}}, created);
    xdr::Void nothing;
    if (!failed(status)) {
      status = walk(created.session, fs::split_path(path));
      call_alone(op::destroy_session, created.session, nothing);
    }
    call_alone(op::destroy_clientid, client.client_id, nothing);
    return status;
  }

 private:
  nfs4::Stat exchange_id(nfs4::ExchangeResults& results) {
    // A name that another client has would end that client's state.
    std::random_device random;
    const std::string name = fmt::format("rdmarpc doctor {:08x}{:08x}", random(), random());
    return call_alone(op::exchange_id, {.owner = {name}}, results);
  }

  /// Each name has a call of its own, since a session limits the operations in one.
  nfs4::Stat walk(const nfs4::SessionId& session, const std::vector<std::string>& names) {
    std::vector<std::byte> handle;
    for (uint32_t depth = 0; depth <= names.size(); ++depth) {
      add(op::sequence, {.session = session, .sequence = depth + 1});
      if (depth == 0) {
        add(op::putrootfh, {});
      } else {
        add(op::putfh, {{handle}});
        add(op::lookup, names[depth - 1]);
      }
      add(op::getfh, {});
      const Result<CompoundReply> reply = send();
      if (failed(reply->status)) {
        return reply->status;
      }
      xdr::Decoder results(reply->results.bytes);
      take(results, op::sequence);
      if (depth == 0) {
        take(results, op::putrootfh);
      } else {
        take(results, op::putfh);
        take(results, op::lookup);
      }
      const Bytes found = take(results, op::getfh).value.bytes;
      handle.assign(found.begin(), found.end());
    }
    return nfs4::Stat::ok;
  }

  template <class A, class R>
  nfs4::Stat call_alone(const nfs4::Operation<A, R>& operation,
                        const std::type_identity_t<A>& arguments, R& results) {
    add(operation, arguments);
    const Result<CompoundReply> reply = send();
    if (!failed(reply->status)) {
      xdr::Decoder decoder(reply->results.bytes);
      results = take(decoder, operation);
    }
    return reply->status;
  }

  template <class A, class R>
  void add(const nfs4::Operation<A, R>& operation, const std::type_identity_t<A>& arguments) {
    nfs4::append_xdr(operations_,
                     [&](xdr::Encoder& encoder) { encoder(operation.number, arguments); });
    ++count_;
  }

  Result<CompoundReply> send() {
    checkup_.begin(version4_step);
    const std::vector<std::byte> operations = std::exchange(operations_, {});
    return server_.call(compound, {{}, minor_version_, std::exchange(count_, 0), {operations}},
                        timely_);
  }

  template <class A, class R>
  static R take(xdr::Decoder& decoder, const nfs4::Operation<A, R>& operation) {
    uint32_t number = 0;
    nfs4::Stat status = nfs4::Stat::ok;
    R results{};
    if (!decoder(number, status, results) || number != operation.number || failed(status)) {
      throw Error(fmt::format("the results of {} are malformed", operation.name));
    }
    return results;
  }

  Checkup& checkup_;
  const Client& server_;
  const CallOptions timely_;
  uint32_t minor_version_ = nfs4::newest_minor_version;
  /// These two are the COMPOUND that is being put together.
  std::vector<std::byte> operations_;
  uint32_t count_ = 0;
};

/// Returns "CAUSE; FIX".
std::string explain_refusal(nfs4::Stat status, const Url& url) {
  const std::string path = escaped(url.path);
  switch (status) {
    case nfs4::Stat::minor_vers_mismatch:
      return "the server has version 4, but does not serve 4.1 or 4.2; on rdmarpcd, 'rdmarpcctl "
             "clients' says why";
    case nfs4::Stat::perm:
      return transport_traits(url.scheme).is_rdma
                 ? "it is refused over RDMA, where it cannot show which user is calling; mount "
                   "with vers=3, or export 'insecure_rdma' if every user of this host is trusted"
                 : "it is refused to this port; run this as root, since a 'secure' export wants a "
                   "reserved port";
    case nfs4::Stat::noent:
      return fmt::format(
          "it has no {}; if an export has fsid=0, leave that export's path out of the mount's",
          path);
    case nfs4::Stat::access:
      return fmt::format(
          "it denies access to {}; check that each export on the way allows this address and user",
          path);
    default:
      return fmt::format("looking up {} gives the status {}", path, static_cast<uint32_t>(status));
  }
}

}  // namespace

// A mount falls back to version 3, which has passed, so nothing here is a failure.
void examine_version4(Checkup& checkup, const Url& url, const nfs3::AccessOptions& options) {
  constexpr const char* see_log = "mount with vers=3, or check the server's log";
  checkup.begin(version4_step);
  try {
    ClientOptions like_the_kernel = options.client;
    like_the_kernel.transport.reserved_port = !transport_traits(url.scheme).is_rdma;
    const Client server(Url{url.scheme, url.host, url.port, ""}.to_string(), like_the_kernel);
    checkup.begin(version4_step);
    const Procedure<xdr::Void, xdr::Void> null{nfs4::nfs_program, nfs4::nfs_version, 0};
    const Result<xdr::Void> answer = server.call(null, {}, {.timeout = options.timeout});
    if (answer.status().code == Status::Code::prog_mismatch) {
      checkup.ok("the server does not have it, so mounts use version 3");
      return;
    }
    answer.value();
    Version4Probe probe(checkup, server, options.timeout);
    if (const nfs4::Stat status = probe.look_up(url.path); failed(status)) {
      checkup.warn(explain_refusal(status, url), see_log);
    } else {
      checkup.ok(fmt::format("vers=4.{} finds {}, and needs no MOUNT or lock manager",
                             probe.minor_version(), escaped(url.path)));
    }
  } catch (const Error& error) {
    checkup.warn(error.what(), see_log);
  }
}

}  // namespace rdmarpc::cmd
