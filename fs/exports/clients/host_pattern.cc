#include "fs/exports/clients/host_pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "fs/exports/clients/host_names.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs {
namespace {

using Match = HostPattern::Match;

constexpr size_t max_host_pattern = 255;

[[noreturn]] void bad_hosts(std::string_view text, std::string_view fix) {
  throw InvalidArgument(
      fmt::format("'{}' names no hosts: {}", escaped(text.substr(0, max_host_pattern)), fix));
}

bool has_only(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

Network parse_with_netmask(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> base = Address::parse(text.substr(0, slash));
  const std::optional<Address> mask = Address::parse(text.substr(slash + 1));
  if (!base || !mask || base->family() != AF_INET || mask->family() != AF_INET) {
    return Network::parse(text);
  }
  const auto bytes = mask->host_bytes();
  const uint32_t bits = uint32_t{bytes[12]} << 24 | bytes[13] << 16 | bytes[14] << 8 | bytes[15];
  if (std::countl_one(bits) != std::popcount(bits)) {
    bad_hosts(text, "the netmask has a gap; write one like 255.255.252.0");
  }
  return Network::parse(fmt::format("{}/{}", base->host(), std::popcount(bits)));
}

Match match_if(bool holds) { return {holds ? Match::Result::yes : Match::Result::no}; }

Match match_without_answer(const LookupCache::Answer& answer) {
  return answer.awaited_since ? Match{Match::Result::awaited, *answer.awaited_since}
                              : Match{Match::Result::resolver_failed};
}

Match match_host(const std::string& name, const std::string& address) {
  const LookupCache::Answer addresses = addresses_of_host(name);
  return addresses.words ? match_if(std::ranges::binary_search(*addresses.words, address))
                         : match_without_answer(addresses);
}

}  // namespace

HostPattern HostPattern::parse(std::string_view text) {
  const std::string letters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
  if (text.empty() || text.size() > max_host_pattern) {
    bad_hosts(text, "write 1 to 255 characters");
  }
  if (text == "*") {
    return {Kind::anyone, "*", false};
  }
  std::string name = in_lower_case(std::string(text));
  if (name.starts_with('@')) {
    if (name.size() == 1 || !has_only(name.substr(1), letters + "+")) {
      bad_hosts(text, "write a netgroup as @NAME");
    }
    return {Kind::netgroup, std::string(text), true};
  }
  if (name.starts_with("gss/")) {
    bad_hosts(text, "Kerberos is not offered; name the hosts, and export with sec=sys");
  }
  if (name.find('/') != std::string::npos) {
    const Network network = parse_with_netmask(text);
    return {Kind::network, network.to_string(), false, network};
  }
  if (const std::optional<Address> address = Address::parse(text)) {
    return {Kind::host, address->host(), false, Network::parse(text)};
  }
  if (name.find_first_of("*?[") != std::string::npos && has_only(name, letters + "*?[]!^")) {
    // As a pattern for names, 192.0.2.* would admit a host called 192.0.2.example.org.
    const bool is_numeric = has_only(name, "0123456789.*?[]!^-") &&
                            name.find_first_of("0123456789") < name.find_first_of("*?[");
    return {Kind::wildcard, std::move(name), !is_numeric};
  }
  // The resolver would take 192.0.2 for the address 192.0.0.2.
  if (!has_only(name, letters) || has_only(name, "0123456789.") || name.starts_with('-')) {
    bad_hosts(text,
              "write one name, address, network, wildcard or @netgroup, such as node1, "
              "2001:db8::1, 192.0.2.0/24 or *.example.org");
  }
  return {Kind::host, std::move(name), true};
}

Match HostPattern::match(const Address& address) const {
  if (network_) {
    return match_if(network_->contains(address));
  }
  switch (kind_) {
    case Kind::host:
      return match_host(text_, address.host());
    case Kind::wildcard:
      return match_wildcard(address.host());
    case Kind::netgroup:
      return match_netgroup(address.host());
    default:
      return match_if(true);
  }
}

Match HostPattern::match_wildcard(const std::string& address) const {
  const auto fits = [&](const std::string& name) {
    return ::fnmatch(text_.c_str(), name.c_str(), 0) == 0;
  };
  if (!needs_lookup_) {
    return match_if(fits(address));
  }
  const LookupCache::Answer names = names_of_address(address);
  return names.words ? match_if(std::ranges::any_of(*names.words, fits))
                     : match_without_answer(names);
}

Match HostPattern::match_netgroup(const std::string& address) const {
  const LookupCache::Answer members = hosts_in_netgroup(text_.substr(1));
  if (!members.words) {
    return match_without_answer(members);
  }
  const auto is_member = [&](const std::string& host) {
    return std::ranges::binary_search(*members.words, host);
  };
  if (is_member(address)) {
    return match_if(true);
  }
  const LookupCache::Answer names = names_of_address(address);
  if (!names.words) {
    return match_without_answer(names);
  }
  if (std::ranges::any_of(*names.words, is_member)) {
    return match_if(true);
  }
  // Members are often listed without their domain, and any domain can have a host of that name.
  for (const std::string& name : *names.words) {
    if (const std::string first = name.substr(0, name.find('.')); is_member(first)) {
      if (const Match match = match_host(first, address); match.result != Match::Result::no) {
        return match;
      }
    }
  }
  return match_if(false);
}

void HostPattern::prefetch() const {
  if (needs_lookup_ && kind_ == Kind::host) {
    addresses_of_host(text_);
  } else if (kind_ == Kind::netgroup) {
    hosts_in_netgroup(text_.substr(1));
  }
}

std::string pattern_for(const Network& network) {
  const unsigned bits = network.address().family() == AF_INET ? 32 : 128;
  return network.prefix_length() == bits ? network.address().host() : network.to_string();
}

}  // namespace rdmarpc::fs
