#include "cmd/rdmarpcd/forwarding.h"

#include <algorithm>
#include <cctype>

#include "base/address.h"
#include "base/log.h"
#include "cmd/common/interfaces.h"
#include "programs/nfs3/numbers.h"
#include "rdmarpc/error.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

constexpr std::array<std::pair<std::string_view, uint32_t>, 2> program_names{
    {{"nfs", nfs3::nfs_program}, {"mount", nfs3::mount_program}}};

uint32_t parse_word(std::string_view text) {
  return static_cast<uint32_t>(parse_number(text, 0, UINT32_MAX));
}

uint32_t parse_program(std::string_view text) {
  for (const auto& [name, number] : program_names) {
    if (text == name) {
      return number;
    }
  }
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) == 0) {
    throw InvalidArgument(
        fmt::format("'{}' is not a program; write nfs, mount or its number", escaped(text)));
  }
  return parse_word(text);
}

Setting route_setting(std::vector<gateway::Route>& routes) {
  const auto parse = [&routes](Words words) {
    std::vector<std::string_view> parts = split(words[0], '/');
    if (words.size() > 2 && !words[2].empty()) {
      parts.emplace_back(words[2]);
    }
    if (parts.size() > 2) {
      throw InvalidArgument("it has more than one version; give each a route of its own");
    }
    routes.push_back({Url::parse(words[1]), parse_program(parts[0]),
                      parts.size() == 2 ? std::optional(parse_word(parts[1])) : std::nullopt});
  };
  const auto print = [&routes] {
    std::string text;
    for (const gateway::Route& route : routes) {
      text += (text.empty() ? "" : " ") + calls_of(route) + "=" + route.upstream.to_string();
    }
    return text;
  };
  return {.name = "route",
          .placeholder = "PROGRAM URL",
          .help = "Forward one program, like mount or nfs/4, there",
          .parse = parse,
          .print = print,
          .repeatable = true,
          .fields = {"program", "upstream", "version"}};
}

bool accepts_at(const Address& bound, const Address& target) {
  if (!bound.is_wildcard() || !share_a_port(bound, target)) {
    return bound == target;
  }
  return target.is_loopback() ||
         std::ranges::count(local_addresses(), target.host_bytes(), &Address::host_bytes) != 0;
}

}  // namespace

SettingGroup forwarding_settings(Config& config) {
  return {"Gateway",
          {setting("forward", config.forward, Parsed{"URL"},
                   "Forward all that is not served to tcp://HOST:PORT"),
           route_setting(config.forwarding.routes),
           setting("forward-reserved-port", config.forwarding.reserved_port,
                   "Connect to upstreams from a port below 1024"),
           setting("forward-timeout", config.forwarding.reply_timeout, Duration{},
                   "How long an upstream may take to answer")}};
}

std::string calls_of(const gateway::Route& route) {
  if (!route.program) {
    return "*";
  }
  std::string text = std::to_string(*route.program);
  for (const auto& [name, number] : program_names) {
    if (number == route.program) {
      text = name;
    }
  }
  return route.version ? fmt::format("{}/{}", text, *route.version) : text;
}

void check_not_own_upstream(const gateway::Gateway& forwarder, const std::vector<Url>& listeners) {
  for (const gateway::UpstreamReport& upstream : forwarder.upstreams()) {
    for (const Url& listener : listeners) {
      const Address bound = svc::resolve(listener.to_string()).addresses.front();
      // InfiniBand and RoCE have ports of their own.
      if (listener.scheme != "rdma" &&
          std::ranges::any_of(upstream.addresses,
                              [&](const Address& target) { return accepts_at(bound, target); })) {
        throw InvalidArgument(fmt::format(
            "the upstream {} is this daemon's own listener {}; give one of them another port, or "
            "name the listeners with --listen",
            escaped(upstream.url.to_string()), escaped(listener.to_string())));
      }
    }
  }
}

void check_export_defaults(const Config& config) {
  if (!config.gateway_options().routes.empty() && config.exports.empty() &&
      (config.read_only || !config.root_squash)) {
    throw InvalidArgument(fmt::format(
        "{} does not apply to forwarded calls, and there is no export; set it on the upstream",
        config.read_only ? "--read-only" : "--no-root-squash"));
  }
}

}  // namespace rdmarpc::cmd
