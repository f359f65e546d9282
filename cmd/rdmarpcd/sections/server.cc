#include "cmd/rdmarpcd/sections/server.h"

#include <algorithm>

#include "base/address.h"
#include "cmd/common/shared_settings.h"

namespace rdmarpc::cmd {

KeyGroup ServingSection::key_group() {
  return {"Serving",
          {
              live(list_key("listen", listen, "URL", "rdma://, rdma+tcp:// or tcp://HOST[:PORT]")),
              live(setting("wait-for-address", listener.wait_for_address,
                           "Keep trying if an address is not there yet")),
              live(list_key("allow", allow, "CIDR", "Admit this network in place of loopback")),
              live(list_key("deny", deny, "CIDR", "Refuse this network, whatever admits it")),
              live(log_level_setting(log_level)),
          }};
}

bool ServingSection::allow_has_default() const {
  return std::ranges::any_of(allow, &Origin::is_default, &Entry<Network>::origin);
}

std::vector<Network> ServingSection::unrevoked(std::vector<Network> networks) const {
  std::erase_if(networks, [&](const Network& network) { return has_network(revoked, network); });
  return networks;
}

void ServingSection::revoke(const Network& network) {
  std::erase_if(allow,
                [&](const Entry<Network>& entry) { return is_same_network(entry.value, network); });
  revoked.push_back(network);
}

void ServingSection::end_revocation(const Network& network) {
  std::erase_if(revoked, std::bind_front(is_same_network, network));
}

KeyGroup ResourceSection::key_group() {
  const Number percent{.max = 100, .placeholder = "PERCENT"};
  return {
      "Resources",
      {
          setting("shards", server.shards, Number{},
                  "Threads for connections; 0: by the number of CPUs"),
          setting("cpus", server.cpus, NumberList{}, "Pin shards to these CPUs, like 0-3,8"),
          setting("workers", server.workers, Number{}, "The most threads that wait on disks"),
          setting("stuck-timeout", server.stuck_timeout, Duration{},
                  "Storage that is silent for this long counts as stuck"),
          setting("pool-budget", server.pool_budget, Size{}, "Memory for large calls and replies"),
          setting("pool-low-watermark", server.pool_low_watermark, percent,
                  "What an idle pool shrinks to"),
          setting("pool-high-watermark", server.pool_high_watermark, percent,
                  "Above this, spare memory is given back"),
          setting("accept-backlog", server.accept_backlog, Number{},
                  "Requests that may wait on a listener"),
          setting("max-connections", server.max_connections, Number{},
                  "The most connections in all"),
          setting("max-connections-per-address", server.max_connections_per_address, Number{},
                  "The most connections from one host"),
          setting("reply-cache-size", server.reply_cache_size, Size{},
                  "Memory for replies to retransmissions"),
          setting("reply-cache-lifetime", server.reply_cache_lifetime, Duration{},
                  "How long such a reply is kept"),
          setting("session-linger", server.session_linger, Duration{},
                  "How long a client's session outlasts its connections"),
          setting("shutdown-timeout", server.shutdown_timeout, Duration{},
                  "How long stopping waits for calls in flight"),
      }};
}

KeyGroup TransportSection::key_group() {
  const SettingGroup shared = transport_settings(transport, Role::server);
  return {shared.title, {shared.settings.begin(), shared.settings.end()}};
}

bool has_network(std::span<const Network> networks, const Network& network) {
  return std::ranges::any_of(networks, std::bind_front(is_same_network, network));
}

}  // namespace rdmarpc::cmd
