#include "cmd/rdmarpcd/config.h"

#include <algorithm>

#include "base/address.h"
#include "base/log.h"
#include "cmd/common/shared_settings.h"
#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/forwarding.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

struct AdminAddress {
  std::string placeholder = "ADDRESS";

  static void parse(std::string_view text, std::string& value) {
    Text::parse(text, value);
    if (value == "auto") {
      value.clear();
    }
  }
  static std::string print(const std::string& value) { return value.empty() ? "auto" : value; }
};

/// DaemonController::apply() must put such a setting into effect.
Setting live(Setting row) {
  row.live = true;
  return row;
}

Setting export_setting(std::vector<Config::Export>& exports) {
  const auto parse = [&exports](Words words) {
    Config::Export entry{.options = words.size() > 1 ? words[1] : ""};
    Text::parse(words[0], entry.directory);
    nfs3::ExportOptions trial;
    apply_export_options(entry.options, trial);
    exports.push_back(std::move(entry));
  };
  const auto print = [&exports] {
    std::string text;
    for (const Config::Export& entry : exports) {
      text += (text.empty() ? "" : " ") + entry.directory;
      text += entry.options.empty() ? "" : "(" + entry.options + ")";
    }
    return text;
  };
  return {.name = "export",
          .placeholder = "DIR",
          .help = "Serve DIR over NFSv3",
          .parse = parse,
          .print = print,
          .repeatable = true,
          .fields = {"path", "options"}};
}

Setting export_with_setting(std::vector<Config::Export>& exports) {
  Setting row = export_setting(exports);
  row.alias_of = std::exchange(row.name, "export-with");
  row.placeholder = "DIR OPTIONS";
  row.help = "Serve DIR with options like ro,allow=CIDR";
  row.parse = [parse = row.parse](Words words) {
    std::string options;
    Text::parse(words[1], options);
    parse(words);
  };
  return row;
}

SettingGroup serving_settings(Config& config) {
  return {"Serving",
          {
              live(repeatable("listen", config.listen, Parsed{"URL"},
                              "rdma://, rdma+tcp:// or tcp://HOST[:PORT]")),
              live(setting("wait-for-address", config.listener.wait_for_address,
                           "Keep trying if an address is not there yet")),
              live(repeatable("allow", config.allow, Parsed{"CIDR"},
                              "Admit this network in place of loopback")),
              live(log_level_setting(config.log_level)),
          }};
}

SettingGroup admin_settings(AdminOptions& options) {
  return {"Administration",
          {setting("admin", options.address, AdminAddress{},
                   "For rdmarpcctl: auto, unix:PATH, HOST:PORT or off"),
           setting("admin-cert", options.tls_certificate, Text{"FILE"}, "The server's certificate"),
           setting("admin-key", options.tls_key, Text{"FILE"}, "Its key"),
           setting("admin-ca", options.tls_ca, Text{"FILE"}, "Who signs operators' certificates"),
           setting("metrics", options.metrics, Text{"HOST:PORT"}, "Serve Prometheus metrics")}};
}

SettingGroup nfs_settings(Config& config) {
  return {"NFS",
          {
              live(export_setting(config.exports)),
              export_with_setting(config.exports),
              live(setting("read-only", config.read_only, "Make exports read-only by default")),
              live(setting("root-squash", config.root_squash, "Trust root on clients by default")),
              setting("state-dir", config.nfs.state_directory, Text{"DIR"},
                      "Where the key for file handles is kept"),
              live(setting("rpcbind", config.rpcbind, "Do not register with rpcbind")),
              setting("open-files", config.nfs.open_files, Number{.min = 1},
                      "Descriptors kept open for each export"),
              setting("index-entries", config.nfs.index_entries, Number{.min = 1},
                      "Names in an export's index of handles"),
          }};
}

SettingGroup resource_settings(ServerOptions& options) {
  const Number percent{.max = 100, .placeholder = "PERCENT"};
  return {
      "Resources",
      {
          setting("shards", options.shards, Number{},
                  "Threads for connections; 0: one a CPU, up to 8"),
          setting("cpus", options.cpus, NumberList{}, "Pin shards to these CPUs, like 0-3,8"),
          setting("workers", options.workers, Number{}, "The most threads that wait on disks"),
          setting("pool-budget", options.pool_budget, Size{}, "Memory for large calls and replies"),
          setting("pool-low-watermark", options.pool_low_watermark, percent,
                  "What an idle pool shrinks to"),
          setting("pool-high-watermark", options.pool_high_watermark, percent,
                  "Above this, spare memory is given back"),
          setting("accept-backlog", options.accept_backlog, Number{},
                  "Requests that may wait on a listener"),
          setting("max-connections", options.max_connections, Number{},
                  "The most connections in all"),
          setting("max-connections-per-address", options.max_connections_per_address, Number{},
                  "The most connections from one host"),
          setting("reply-cache-size", options.reply_cache_size, Size{},
                  "Memory for replies to retransmissions"),
          setting("reply-cache-lifetime", options.reply_cache_lifetime, Duration{},
                  "How long such a reply is kept"),
          setting("session-linger", options.session_linger, Duration{},
                  "How long a client's session outlasts its connections"),
          setting("shutdown-timeout", options.shutdown_timeout, Duration{},
                  "How long stopping waits for calls in flight"),
      }};
}

}  // namespace

std::vector<Network> Config::Export::networks() const {
  nfs3::ExportOptions parsed;
  apply_export_options(options, parsed);
  return parsed.allow;
}

// No peer is at 0.0.0.0.
std::vector<Network> Config::nobody() { return {Network::parse("0.0.0.0")}; }

std::vector<Network> Config::unrevoked(std::vector<Network> networks) const {
  std::erase_if(networks, [&](const Network& network) {
    return std::ranges::any_of(revoked, std::bind_front(is_same_network, network));
  });
  return networks;
}

std::vector<nfs3::ExportOptions> Config::export_options(bool as_root) const {
  std::vector<nfs3::ExportOptions> result;
  for (const Export& entry : exports) {
    nfs3::ExportOptions options{.path = entry.directory,
                                .read_only = read_only,
                                .squash = root_squash ? nfs3::Squash::root : nfs3::Squash::none};
    apply_export_options(entry.options, options);
    if (options.allow.empty() && as_root && allow_has_default) {
      throw InvalidArgument(
          fmt::format("root does not export {} without --allow, since an allowed host's root can "
                      "claim any uid; "
                      "name the hosts that you trust, as in --allow 127.0.0.1",
                      escaped(entry.directory)));
    }
    options.allow = options.allow.empty() ? allow : unrevoked(std::move(options.allow));
    // Left empty, it would admit the clients of every other export.
    if (options.allow.empty()) {
      options.allow = nobody();
    }
    result.push_back(std::move(options));
  }
  return result;
}

ServerOptions Config::server_options() const {
  ServerOptions options = server;
  options.allow = allow;
  for (const Export& entry : exports) {
    for (const Network& network : unrevoked(entry.networks())) {
      if (std::ranges::count(options.allow, network) == 0) {
        options.allow.push_back(network);
      }
    }
  }
  return options;
}

nfs3::ServiceOptions Config::service_options() const {
  nfs3::ServiceOptions options = nfs;
  options.max_payload = server.transport.max_payload;
  return options;
}

gateway::Options Config::gateway_options() const {
  gateway::Options options = forwarding;
  if (forward) {
    options.routes.push_back({*forward});
  }
  options.own_nfs3 = !exports.empty();
  options.allow = allow;
  return options;
}

std::vector<SettingGroup> settings_of(Config& config) {
  return {serving_settings(config),
          admin_settings(config.admin),
          nfs_settings(config),
          forwarding_settings(config),
          resource_settings(config.server),
          transport_settings(config.server.transport, Role::server)};
}

}  // namespace rdmarpc::cmd
