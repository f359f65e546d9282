#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rdmarpc {

/// An IPv4 or IPv6 address with a port. An IPv4-mapped IPv6 address becomes plain IPv4.
class Address {
 public:
  Address() = default;
  explicit Address(const sockaddr* address);

  /// Reads a numeric address, without brackets or port.
  static std::optional<Address> parse(std::string_view host, uint16_t port = 0);

  /// AF_INET, AF_INET6, or AF_UNSPEC when default-constructed.
  int family() const { return storage_.sin6_family; }
  uint16_t port() const { return ntohs(storage_.sin6_port); }
  Address with_port(uint16_t port) const;
  bool is_loopback() const;
  bool is_wildcard() const;

  /// The address without its port, IPv4 in mapped form: a client's identity.
  std::array<uint8_t, 16> host_bytes() const;
  std::string host() const;
  /// "192.0.2.1:2049" or "[2001:db8::1]:2049".
  std::string to_string() const;

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;

  bool operator==(const Address& other) const;

 private:
  sockaddr_in6 storage_{};
};

/// A range of addresses in CIDR notation.
class Network {
 public:
  /// Reads "192.0.2.0/24", "2001:db8::/32" or one address. Throws InvalidArgument.
  static Network parse(std::string_view text);
  /// 127.0.0.0/8 and ::1.
  static std::vector<Network> loopback();

  /// As it was written, with any bits beyond the prefix.
  const Address& address() const { return base_; }
  unsigned prefix_length() const { return prefix_; }

  bool contains(const Address& address) const;
  std::string to_string() const;

  bool operator==(const Network& other) const = default;

 private:
  Address base_;
  unsigned prefix_ = 0;
};

/// SCHEME://HOST[:PORT][/PATH], with an IPv6 host in brackets. The path is taken literally.
struct Url {
  std::string scheme;
  std::string host;
  std::optional<uint16_t> port;  ///< Absent: the transport's usual port. 0: any free one.
  std::string path;              ///< Empty, or starts with a slash.

  /// Throws InvalidArgument.
  static Url parse(std::string_view text);
  std::string to_string() const;

  bool operator==(const Url& other) const = default;
};

}  // namespace rdmarpc
