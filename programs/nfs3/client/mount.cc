#include "programs/nfs3/client/mount.h"

#include <charconv>

#include "base/log.h"
#include "programs/nfs3/mount_protocol.h"
#include "xprt/net/socket.h"

namespace rdmarpc::nfs3 {
namespace {

struct RpcbindQuery {
  uint32_t program;
  uint32_t version;
  std::string netid;
  std::string address{};
  std::string owner{};
};

constexpr auto getaddr =
    Procedure<RpcbindQuery, xdr::Bounded<std::string, 256>>{100000, 3, 3, "GETADDR"}
        .as_idempotent();
constexpr auto mount_null = proc::mounting<xdr::Void, xdr::Void>(0, "NULL", 0);

constexpr size_t most_exports_named = 8;

// A universal address ends with the two bytes of its port. 0 if this is none.
uint16_t port_of(std::string_view address) {
  unsigned port = 0;
  for (const int shift : {0, 8}) {
    const size_t dot = address.rfind('.');
    uint8_t byte = 0;
    if (dot == std::string_view::npos ||
        std::from_chars(address.data() + dot + 1, address.data() + address.size(), byte).ec !=
            std::errc{}) {
      return 0;
    }
    port |= unsigned{byte} << shift;
    address = address.substr(0, dot);
  }
  return static_cast<uint16_t>(port);
}

std::string holder_among(const std::vector<std::string>& exports, const std::string& path) {
  const std::vector<std::string> wanted = split_path(path);
  const std::string* holder = nullptr;
  size_t depth = 0;
  for (const std::string& each : exports) {
    if (const auto names = split_path(each); is_prefix(names, wanted) && names.size() >= depth) {
      holder = &each;
      depth = names.size();
    }
  }
  if (holder != nullptr) {
    return *holder;
  }
  if (exports.empty()) {
    throw Error("the server exports nothing; export a directory to this address");
  }
  std::string some;
  for (size_t i = 0; i < std::min(exports.size(), most_exports_named); ++i) {
    some += (i == 0 ? "" : ", ") + escaped(exports[i].substr(0, max_mount_path));
  }
  throw Error(fmt::format("no export holds that path; the server exports {}{}", some,
                          exports.size() > most_exports_named ? " and more" : ""));
}

}  // namespace

uint16_t ask_rpcbind(const std::string& host, const ClientOptions& options,
                     std::chrono::milliseconds timeout) {
  const Client rpcbind(Url{"tcp", host, rpcbind_port, ""}.to_string(), options);
  const char* netid = host.find(':') == std::string::npos ? "tcp" : "tcp6";
  auto result = rpcbind.call(getaddr, {mount_program, mount_version, netid}, {.timeout = timeout});
  return port_of(result.value().value);
}

std::string reserved_port_advice() {
  return xprt::may_take_reserved_port()
             ? "unless it is 'insecure' it must be mounted over TCP, so give the port of MOUNT"
             : "unless it is 'insecure' it needs a reserved port, so run this as root or with "
               "CAP_NET_BIND_SERVICE";
}

Status probe_mount(const Caller& server, std::chrono::milliseconds timeout) {
  return server.call(mount_null, {}, {.timeout = timeout}).status();
}

std::vector<std::string> exports_of(const Caller& server, std::chrono::milliseconds timeout) {
  auto result = server.call(proc::exports, {}, {.timeout = timeout});
  std::vector<std::string> paths;
  paths.reserve(result.value().items.size());
  for (const ExportEntry& entry : result->items) {
    paths.push_back(entry.path);
  }
  return paths;
}

Mountpoint mount_holder(const Caller& server, const std::string& path,
                        std::chrono::milliseconds timeout) {
  const std::string holder = holder_among(exports_of(server, timeout), path);
  auto result = server.call(proc::mnt, {holder}, {.timeout = timeout});
  if (result.status().auth == AuthStat::tooweak || result.value().status == NfsStat::acces) {
    throw Error(fmt::format("the server refuses {}; the export must allow this address, and {}",
                            escaped(holder), reserved_port_advice()),
                EACCES);
  }
  if (failed(result->status)) {
    throw Error(status_text(result->status));
  }
  // The handle stays valid after UMNT, and unmounting now leaves no entry on the server however
  // this process ends.
  std::ignore = server.call(proc::umnt, {holder}, {.timeout = timeout});
  const std::vector<AuthFlavor>& flavors = result->ok.flavors;
  if (!flavors.empty() &&
      std::ranges::all_of(flavors, [](AuthFlavor flavor) { return flavor > AuthFlavor::sys; })) {
    throw Error(fmt::format("{} does not take AUTH_SYS; export it with sec=sys", escaped(holder)));
  }
  return {holder, result->ok.handle, flavors == std::vector{AuthFlavor::none}};
}

}  // namespace rdmarpc::nfs3
