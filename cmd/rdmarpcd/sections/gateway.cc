#include "cmd/rdmarpcd/sections/gateway.h"

#include <algorithm>
#include <cctype>

#include "base/address.h"
#include "base/log.h"
#include "cmd/common/interfaces.h"
#include "programs/nfs3/numbers.h"
#include "rdmarpc/error.h"
#include "rdmarpc/transport_traits.h"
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

void set_version(gateway::Route& route, std::string_view text) {
  if (route.version || text.find('/') != text.npos) {
    throw InvalidArgument("it has more than one version; give each a route of its own");
  }
  route.version = parse_word(text);
}

Key route_key(Entries<gateway::Route>& routes) {
  const auto parse_calls = [&routes](std::string_view word) {
    const size_t slash = word.find('/');
    routes.back().value.program = parse_program(word.substr(0, slash));
    if (slash != word.npos) {
      set_version(routes.back().value, word.substr(slash + 1));
    }
  };
  const auto parse_upstream = [&routes](std::string_view word) {
    routes.back().value.upstream = Url::parse(word);
  };
  const auto parse_version = [&routes](std::string_view word) {
    if (!word.empty()) {
      set_version(routes.back().value, word);
    }
  };
  const auto print = [](const gateway::Route& route) {
    return calls_of(route) + "=" + route.upstream.to_string();
  };
  return table_key("route", routes, "PROGRAM URL",
                   {{"program", "PROGRAM", ValueType::word, parse_calls},
                    {"upstream", "URL", ValueType::word, parse_upstream},
                    {"version", "N", ValueType::word, parse_version, false}},
                   print, "Forward one program, like mount or nfs/4, there");
}

bool accepts_at(const Address& bound, const Address& target) {
  if (!bound.is_wildcard() || !share_a_port(bound, target)) {
    return bound == target;
  }
  return target.is_loopback() ||
         std::ranges::count(local_addresses(), target.host_bytes(), &Address::host_bytes) != 0;
}

}  // namespace

KeyGroup GatewaySection::key_group() {
  return {"Gateway",
          {setting("forward", forward, Parsed{"URL"},
                   "Forward all that is not served to tcp://HOST:PORT"),
           route_key(routes),
           setting("forward-reserved-port", forwarding.reserved_port,
                   "Connect to upstreams from a port below 1024"),
           setting("forward-timeout", forwarding.reply_timeout, Duration{},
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
      if (transport_traits(listener.scheme).uses_tcp_sockets &&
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

}  // namespace rdmarpc::cmd
