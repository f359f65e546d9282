#include "cmd/rdmarpcd/announcement.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/address.h"
#include "base/log.h"
#include "cmd/rdmarpcd/config/reach.h"
#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/sections/gateway.h"
#include "cmd/rdmarpcd/version4_path.h"
#include "programs/nfs3/numbers.h"
#include "rdmarpc/transport_traits.h"

namespace rdmarpc::cmd {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) {
    return text;
  }
  std::string inner;
  for (const char c : escaped(text)) {
    inner += c == '\'' ? "\\x27" : std::string(1, c);
  }
  return fmt::format("{}'{}'", inner == text ? "" : "$", inner);
}

std::string fstab_field(const std::string& text) {
  std::string field;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    field += code <= ' ' || c == '\\' ? fmt::format("\\{:03o}", code) : std::string(1, c);
  }
  return field;
}

const char* family_suffix(const Address& address) {
  return address.family() == AF_INET6 ? "6" : "";
}

Address address_of(const Url& listener) {
  return Address::parse(listener.host, listener.port.value_or(0)).value_or(Address());
}

/// The ways to mount one export.
class MountGuide {
 public:
  MountGuide(const std::vector<Url>& listeners, const fs::ExportOptions& entry,
             const std::vector<Address>& local, LockObstacle why_no_locks)
      : listeners_(listeners),
        export_(entry),
        clients_(networks_of(entry)),
        local_(local),
        why_no_locks_(std::move(why_no_locks)) {}

  /// Joins what `way` says for each listener that the export's clients can reach.
  std::string all(const std::function<std::string(const Url&)>& way) const {
    std::string text;
    for (const Url& listener : listeners_) {
      if (clients_.empty() || can_reach(clients_, address_of(listener))) {
        text += way(listener);
      }
    }
    return text.empty() ? "  no listener is where its clients are, so add one with --listen\n"
                        : text;
  }

  std::string version_3_command(const Url& listener) const {
    const Address nfs = reachable(address_of(listener));
    const TransportTraits& traits = transport_traits(listener.scheme);
    const std::optional<Address> mount = traits.is_rdma ? mount_address(nfs) : nfs;
    if (!mount) {
      return fmt::format(
          "  over {}: Linux sends MOUNT and locks over TCP, so add --listen tcp://{}\n",
          listener.scheme, bracketed(nfs.host()));
    }
    if (const std::string obstacle = why_no_locks_(nfs); !obstacle.empty()) {
      return fmt::format("  over {} at {}, no mount line, since locks cannot be offered: {}\n",
                         listener.scheme, nfs.to_string(), obstacle);
    }
    const std::string options =
        fmt::format("vers=3,proto={}{},port={},mountproto=tcp{},mountport={}", traits.netid,
                    family_suffix(nfs), nfs.port(), family_suffix(*mount), mount->port());
    return command(listener, nfs, export_.path, options);
  }

  /// Version 4 needs neither MOUNT nor a lock manager.
  std::string version_4_command(const Url& listener, std::string_view version,
                                const std::string& path) const {
    const Address nfs = reachable(address_of(listener));
    const std::string options =
        fmt::format("vers={},proto={}{},port={}", version, transport_traits(listener.scheme).netid,
                    family_suffix(nfs), nfs.port());
    return command(listener, nfs, path, options);
  }

  /// Gives the command for version 4.2, or else the cause and the command for version 3.
  std::string best_command(const Url& listener,
                           const std::vector<fs::ExportOptions>& exports) const {
    const Version4Path found = version4_path(export_, exports, transport_traits(listener.scheme),
                                             reachable(address_of(listener)));
    if (found.obstacle.empty()) {
      return version_4_command(listener, "4.2", found.path);
    }
    return fmt::format("  over {}, not version 4, since {}\n{}", listener.scheme, found.obstacle,
                       version_3_command(listener));
  }

 private:
  std::string command(const Url& listener, const Address& nfs, const std::string& path,
                      std::string options) const {
    const TransportTraits& traits = transport_traits(listener.scheme);
    const bool is_software_iwarp = traits.is_rdma && traits.uses_tcp_sockets;
    const std::string source = bracketed(nfs.host()) + ":" + path;
    options += export_.read_only ? ",ro" : "";
    return fmt::format(
        "  over {}{}, by command or in /etc/fstab:\n"
        "    mount -t nfs -o {} {} /mnt\n"
        "    {} /mnt nfs {} 0 0\n",
        listener.scheme, is_software_iwarp ? " (the client needs siw or iWARP)" : "", options,
        shell_word(source), fstab_field(source), options);
  }

  /// Prefers an address in an allowed network, and then one that other machines can reach.
  Address reachable(const Address& bound) const {
    if (!bound.is_wildcard()) {
      return bound;
    }
    const bool only_loopback = std::ranges::all_of(
        clients_, [](const Network& network) { return network.address().is_loopback(); });
    Address best = bound;
    int best_score = -1;
    for (const Address& address : local_) {
      const int score =
          (address.is_loopback() == only_loopback ? 2 : 0) + (is_among(address, clients_) ? 1 : 0);
      if (address.family() == bound.family() && score > best_score) {
        best = address;
        best_score = score;
      }
    }
    return best.with_port(bound.port());
  }

  /// Finds a TCP listener on the same address, where the client will also ask for locks.
  std::optional<Address> mount_address(const Address& nfs) const {
    for (const Url& listener : listeners_) {
      const Address bound = address_of(listener);
      if (!transport_traits(listener.scheme).is_rdma &&
          (bound.host() == nfs.host() || (bound.is_wildcard() && bound.family() == nfs.family()))) {
        return nfs.with_port(bound.port());
      }
    }
    return std::nullopt;
  }

  const std::vector<Url>& listeners_;
  const fs::ExportOptions& export_;
  const std::vector<Network> clients_;
  const std::vector<Address>& local_;
  const LockObstacle why_no_locks_;
};

}  // namespace

std::string announcement(const std::vector<Url>& listeners,
                         const std::vector<fs::ExportOptions>& exports,
                         const std::vector<Address>& local, const Obstacles& obstacles) {
  std::string text;
  for (const Url& listener : listeners) {
    text += fmt::format("listening on {}\n", listener.to_string());
  }
  const bool has_version_4 = obstacles.version4.empty();
  if (!has_version_4 && !exports.empty()) {
    text += fmt::format("not serving NFS version 4: {}\n", obstacles.version4);
  }
  for (const fs::ExportOptions& entry : exports) {
    text += fmt::format("exporting {} ({})\n", escaped(entry.path), print_export_options(entry));
    const MountGuide guide(listeners, entry, local, obstacles.locks);
    text += guide.all([&](const Url& listener) {
      return has_version_4 ? guide.best_command(listener, exports)
                           : guide.version_3_command(listener);
    });
  }
  if (has_version_4 && !exports.empty()) {
    text += "getfacl and setfacl work only on a mount of version 3; see rdmarpcd(8)\n";
  }
  return text;
}

std::string route_announcement(const std::vector<Url>& listeners, const gateway::Gateway& forwarder,
                               const std::vector<Network>& allow,
                               const std::vector<Address>& local) {
  std::string text;
  for (const gateway::UpstreamReport& upstream : forwarder.upstreams()) {
    for (const gateway::Route& route : upstream.routes) {
      text += fmt::format("forwarding {} to {}\n", route.program ? calls_of(route) : "the rest",
                          escaped(upstream.url.to_string()));
    }
  }
  const fs::ExportOptions any_path{.path = "/PATH", .allow = allow};
  const MountGuide guide(listeners, any_path, local, [](const Address&) {
    return "NLM does not pass through a gateway; mount NFS version 4";
  });
  if (forwarder.forwards(nfs3::nfs_program, 4)) {
    text += "if the upstream exports /PATH with NFSv4:\n";
    text +=
        guide.all([&](const Url& url) { return guide.version_4_command(url, "4", any_path.path); });
  }
  if (forwarder.forwards(nfs3::nfs_program, nfs3::nfs_version) &&
      forwarder.forwards(nfs3::mount_program, nfs3::mount_version)) {
    text += "if the upstream exports /PATH with NFSv3, and MOUNT has its route:\n";
    text += guide.all([&](const Url& url) { return guide.version_3_command(url); });
  }
  return text;
}

}  // namespace rdmarpc::cmd
