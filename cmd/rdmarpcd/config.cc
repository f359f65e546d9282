#include "cmd/rdmarpcd/config.h"

#include <algorithm>

#include "base/log.h"
#include "cmd/common/shared_settings.h"
#include "cmd/rdmarpcd/export_options.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

Setting export_setting(std::vector<Config::Export>& exports, bool with_options) {
  const auto parse = [&exports, with_options](Words words) {
    Config::Export entry;
    Text::parse(words[0], entry.directory);
    if (with_options) {
      Text::parse(words[1], entry.options);
      nfs3::ExportOptions trial;
      apply_export_options(entry.options, trial);
    }
    exports.push_back(std::move(entry));
  };
  const auto print = [&exports, with_options] {
    std::string text;
    for (const Config::Export& entry : exports) {
      if (entry.options.empty() != with_options) {
        text += fmt::format("{}{}{}{}", text.empty() ? "" : " ", entry.directory,
                            with_options ? " " : "", entry.options);
      }
    }
    return text;
  };
  if (with_options) {
    return {"export-with", "DIR OPTIONS", "Serve DIR with options like ro,allow=CIDR",
            parse,         print,         true};
  }
  return {"export", "DIR", "Serve DIR over NFSv3", parse, print, true};
}

SettingGroup serving_settings(Config& config) {
  return {"Serving",
          {
              repeatable("listen", config.listen, Parsed{"URL"},
                         "rdma://, rdma+tcp:// or tcp://HOST[:PORT]"),
              setting("wait-for-address", config.listener.wait_for_address,
                      "Keep trying if an address is not there yet"),
              repeatable("allow", config.allow, Parsed{"CIDR"},
                         "Admit this network in place of loopback"),
              log_level_setting(config.log_level),
          }};
}

SettingGroup nfs_settings(Config& config) {
  return {"NFS",
          {
              export_setting(config.exports, false),
              export_setting(config.exports, true),
              setting("read-only", config.read_only, "Make exports read-only by default"),
              setting("root-squash", config.root_squash, "Trust root on clients by default"),
              setting("state-dir", config.nfs.state_directory, Text{"DIR"},
                      "Where the key for file handles is kept"),
              setting("rpcbind", config.rpcbind, "Do not register with rpcbind"),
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

std::vector<Url> Config::listeners() const {
  return listen.empty()
             ? std::vector{Url::parse("rdma+tcp://127.0.0.1"), Url::parse("tcp://127.0.0.1")}
             : listen;
}

std::vector<nfs3::ExportOptions> Config::export_options(bool as_root) const {
  std::vector<nfs3::ExportOptions> result;
  for (const Export& entry : exports) {
    nfs3::ExportOptions options{.path = entry.directory,
                                .read_only = read_only,
                                .squash = root_squash ? nfs3::Squash::root : nfs3::Squash::none};
    apply_export_options(entry.options, options);
    if (options.allow.empty()) {
      if (as_root && allow.empty()) {
        throw InvalidArgument(fmt::format(
            "root does not export {} without --allow, since any user of an allowed host can claim "
            "any uid; name the hosts that you trust, as in --allow 127.0.0.1",
            escaped(entry.directory)));
      }
      // Left empty, it would also admit the clients of every other export.
      options.allow = allow.empty() ? Network::loopback() : allow;
    }
    result.push_back(std::move(options));
  }
  return result;
}

ServerOptions Config::server_options() const {
  ServerOptions options = server;
  options.allow = allow.empty() ? Network::loopback() : allow;
  for (const nfs3::ExportOptions& entry : export_options(false)) {
    for (const Network& network : entry.allow) {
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

std::vector<SettingGroup> settings_of(Config& config) {
  return {serving_settings(config), nfs_settings(config), resource_settings(config.server),
          transport_settings(config.server.transport, Role::server)};
}

}  // namespace rdmarpc::cmd
