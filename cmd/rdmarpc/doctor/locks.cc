#include "base/address.h"
#include "base/log.h"
#include "cmd/rdmarpc/doctor/doctor.h"
#include "programs/nfs3/client/mount.h"
#include "programs/nlm/portmap_protocol.h"

namespace rdmarpc::cmd {
namespace {

constexpr const char* see_server = "on rdmarpcd, 'rdmarpcctl locks' says why";

uint16_t port_of(const Client& portmapper, uint32_t program, uint32_t version, std::string netid,
                 const CallOptions& options) {
  const nlm::portmap::Binding wanted{program, version, {std::move(netid)}};
  const auto found = portmapper.call(nlm::portmap::getaddr(3), wanted, options);
  return parse_universal(found->value).value_or(Address()).port();
}

}  // namespace

// Many uses need no locks, so nothing here is a failure.
void examine_locks(Checkup& checkup, const std::string& host, const nfs3::Handle& file,
                   const nfs3::AccessOptions& options) {
  const CallOptions timely{.timeout = options.timeout};
  const std::string family = host.find(':') == std::string::npos ? "" : "6";
  const char* step = "rpcbind";
  try {
    checkup.begin("locks");
    const Client portmapper(Url{"tcp", host, nfs3::rpcbind_port, ""}.to_string(), options.client);
    const uint16_t port =
        port_of(portmapper, nlm::nlm_program, nlm::nlm_version, "tcp" + family, timely);
    checkup.begin("locks");
    const bool has_monitor =
        port_of(portmapper, nlm::nsm_program, nlm::nsm_version, "udp" + family, timely) != 0;
    if (port == 0) {
      checkup.warn("rpcbind knows no lock manager, so taking a lock would hang", see_server);
      return;
    }
    checkup.begin("locks");
    step = "the lock manager";
    const std::string url = Url{"tcp", host, port, ""}.to_string();
    const Client manager(url, options.client);
    checkup.begin("locks");
    // TEST takes no lock. A lock manager that knows the handle refuses a directory with FAILED.
    const nlm::Stat status =
        manager.call(nlm::proc::test, {.lock = {{"doctor"}, file, {"doctor"}}}, timely)->status;
    if (status == nlm::Stat::stale_fh || status == nlm::Stat::denied_nolocks) {
      checkup.warn(fmt::format("the lock manager at {} does not serve this export", url),
                   see_server);
    } else if (status == nlm::Stat::denied_grace_period) {
      checkup.warn("the server has restarted, and gives no new locks yet",
                   "wait for its grace period to end");
    } else if (!has_monitor) {
      checkup.warn(
          "rpcbind knows no status monitor, so a client's restart would not free its locks",
          "start rpc.statd on the server");
    } else {
      checkup.ok(url + " answers NLM version 4");
    }
  } catch (const Error& error) {
    const std::string_view message = error.what();
    checkup.warn(fmt::format("taking a lock would hang, since {} does not answer: {}", step,
                             message.substr(0, message.find("; "))),
                 fmt::format("check any firewall; {}", see_server));
  }
}

}  // namespace rdmarpc::cmd
