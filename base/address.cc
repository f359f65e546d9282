#include "base/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc {
namespace {

constexpr size_t mapped_prefix = 12;

std::optional<unsigned> parse_number(std::string_view text, unsigned max) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value > max) {
    return std::nullopt;
  }
  return value;
}

[[noreturn]] void bad_url(std::string_view text, std::string_view cause) {
  throw InvalidArgument(
      fmt::format("bad URL '{}': {}; write SCHEME://HOST[:PORT], such as rdma+tcp://127.0.0.1 or "
                  "tcp://[::1]:2049",
                  escaped(text), cause));
}

}  // namespace

std::string bracketed(const std::string& host) {
  return host.find(':') == std::string::npos ? host : "[" + host + "]";
}

Address wildcard(int family, uint16_t port) {
  return *Address::parse(family == AF_INET6 ? "::" : "0.0.0.0", port);
}

bool is_link_local(const Address& address) { return Network::parse("fe80::/10").contains(address); }

std::string universal_address(const Address& address) {
  return fmt::format("{}.{}.{}", address.host(), address.port() >> 8, address.port() & 0xff);
}

std::optional<Address> parse_universal(const std::string& text) {
  const size_t low = text.rfind('.');
  const size_t high = low == std::string::npos || low == 0 ? low : text.rfind('.', low - 1);
  if (high == std::string::npos || high == low) {
    return std::nullopt;
  }
  const auto byte = [&](size_t dot) { return std::strtoul(&text[dot + 1], nullptr, 10) & 0xff; };
  return Address::parse(text.substr(0, high), static_cast<uint16_t>(byte(high) << 8 | byte(low)));
}

bool is_among(const Address& address, std::span<const Network> networks) {
  return std::ranges::any_of(networks, [&](const Network& each) { return each.contains(address); });
}

bool share_a_port(const Address& first, const Address& second) {
  return first.family() == second.family() && first.port() == second.port() &&
         (first == second || first.is_wildcard() || second.is_wildcard());
}

Address::Address(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    std::memcpy(&storage_, address, offsetof(sockaddr_in, sin_zero));
  } else if (address->sa_family == AF_INET6) {
    std::memcpy(&storage_, address, sizeof storage_);
    if (IN6_IS_ADDR_V4MAPPED(&storage_.sin6_addr)) {
      sockaddr_in plain{AF_INET, storage_.sin6_port, {}, {}};
      std::memcpy(&plain.sin_addr, &storage_.sin6_addr.s6_addr[mapped_prefix], 4);
      storage_ = {};
      std::memcpy(&storage_, &plain, sizeof plain);
    }
  }
}

std::optional<Address> Address::parse(std::string_view host, uint16_t port) {
  // inet_pton() would stop at a NUL, and ignore the rest of the text.
  if (host.find('\0') != std::string_view::npos) {
    return std::nullopt;
  }
  const std::string text(host);
  sockaddr_in v4{AF_INET, htons(port), {}, {}};
  if (inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1) {
    return Address(reinterpret_cast<const sockaddr*>(&v4));
  }
  const size_t percent = text.find('%');
  sockaddr_in6 v6{AF_INET6, htons(port), 0, {}, 0};
  if (inet_pton(AF_INET6, text.substr(0, percent).c_str(), &v6.sin6_addr) != 1) {
    return std::nullopt;
  }
  if (percent != std::string::npos) {
    const std::string zone = text.substr(percent + 1);
    v6.sin6_scope_id = parse_number(zone, UINT32_MAX).value_or(if_nametoindex(zone.c_str()));
    if (v6.sin6_scope_id == 0) {
      return std::nullopt;
    }
  }
  return Address(reinterpret_cast<const sockaddr*>(&v6));
}

Address Address::with_port(uint16_t port) const {
  Address result = *this;
  result.storage_.sin6_port = htons(port);
  return result;
}

bool Address::is_loopback() const {
  return family() == AF_INET ? host_bytes()[mapped_prefix] == 127
                             : IN6_IS_ADDR_LOOPBACK(&storage_.sin6_addr);
}

bool Address::is_wildcard() const {
  const auto bytes = host_bytes();
  return std::all_of(bytes.begin() + (family() == AF_INET ? mapped_prefix : 0), bytes.end(),
                     [](uint8_t byte) { return byte == 0; });
}

std::array<uint8_t, 16> Address::host_bytes() const {
  std::array<uint8_t, 16> bytes{};
  if (family() == AF_INET) {
    bytes[10] = bytes[11] = 0xff;
    std::memcpy(&bytes[mapped_prefix],
                reinterpret_cast<const char*>(&storage_) + offsetof(sockaddr_in, sin_addr), 4);
  } else {
    std::memcpy(bytes.data(), &storage_.sin6_addr, bytes.size());
  }
  return bytes;
}

std::string Address::host() const {
  std::array<char, NI_MAXHOST> text{};
  if (getnameinfo(data(), size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "unknown";
  }
  return text.data();
}

std::string Address::to_string() const { return fmt::format("{}:{}", bracketed(host()), port()); }

socklen_t Address::size() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

bool Address::operator==(const Address& other) const {
  return family() == other.family() && port() == other.port() && host_bytes() == other.host_bytes();
}

Network Network::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<Address> base = Address::parse(text.substr(0, slash));
  const unsigned bits = base && base->family() == AF_INET ? 32 : 128;
  const std::optional<unsigned> prefix =
      slash == std::string_view::npos ? bits : parse_number(text.substr(slash + 1), bits);
  if (!base || !prefix) {
    throw InvalidArgument(fmt::format(
        "bad network '{}': write a numeric address with an optional prefix length, such as "
        "192.0.2.0/24 or 2001:db8::/32",
        escaped(text)));
  }
  Network network;
  network.base_ = *base;
  network.prefix_ = *prefix;
  return network;
}

std::vector<Network> Network::loopback() { return {parse("127.0.0.0/8"), parse("::1")}; }

bool Network::contains(const Address& address) const {
  if (address.family() != base_.family()) {
    return false;
  }
  const auto ours = base_.host_bytes();
  const auto theirs = address.host_bytes();
  const size_t bits = prefix_ + (base_.family() == AF_INET ? mapped_prefix * 8 : 0);
  const size_t whole = bits / 8;
  return std::memcmp(ours.data(), theirs.data(), whole) == 0 &&
         (bits % 8 == 0 || (ours[whole] ^ theirs[whole]) >> (8 - bits % 8) == 0);
}

std::string Network::to_string() const { return fmt::format("{}/{}", base_.host(), prefix_); }

Url Url::parse(std::string_view text) {
  const size_t scheme_end = text.find("://");
  if (scheme_end == std::string_view::npos || scheme_end == 0) {
    bad_url(text, "it has no scheme");
  }
  Url url;
  for (const char c : text.substr(0, scheme_end)) {
    url.scheme += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  std::string_view rest = text.substr(scheme_end + 3);
  if (const size_t slash = rest.find('/'); slash != std::string_view::npos) {
    url.path = rest.substr(slash);
    rest = rest.substr(0, slash);
  }
  size_t host_end = std::min(rest.find(':'), rest.size());
  if (rest.starts_with('[')) {
    host_end = rest.find(']');
    if (host_end == std::string_view::npos || !Address::parse(rest.substr(1, host_end - 1))) {
      bad_url(text, "its brackets do not hold an IPv6 address");
    }
    url.host = rest.substr(1, host_end++ - 1);
  } else if (std::ranges::count(rest, ':') > 1) {
    bad_url(text, "an IPv6 address needs brackets");
  } else {
    url.host = rest.substr(0, host_end);
  }
  if (url.host.empty()) {
    bad_url(text, "it has no host");
  }
  if (std::ranges::any_of(url.host, [](unsigned char c) { return c <= ' ' || c == '@'; })) {
    bad_url(text, "its host is not a name or an address");
  }
  if (host_end < rest.size()) {
    const auto port = parse_number(rest.substr(host_end + 1), UINT16_MAX);
    if (rest[host_end] != ':' || !port) {
      bad_url(text, "its port is not a number up to 65535");
    }
    url.port = static_cast<uint16_t>(*port);
  }
  return url;
}

std::string Url::to_string() const {
  return fmt::format("{}://{}{}{}", scheme, bracketed(host), port ? fmt::format(":{}", *port) : "",
                     path);
}

}  // namespace rdmarpc
