// The portmapper, which is version 2 of rpcbind, and its versions 3 and 4 (RFC 1833).
#pragma once

#include <netinet/in.h>

#include "programs/nlm/protocol.h"

namespace rdmarpc::nlm::portmap {

inline constexpr uint32_t program = 100000;
inline constexpr uint16_t usual_port = 111;

struct Mapping {
  uint32_t program = 0;
  uint32_t version = 0;
  /// IPPROTO_TCP or IPPROTO_UDP.
  uint32_t protocol = 0;
  uint32_t port = 0;
};

struct Binding {
  uint32_t program = 0;
  uint32_t version = 0;
  Text netid{};
  /// A universal address (RFC 5665).
  Text address{};
  Text owner{};
};

template <class A, class R>
constexpr Procedure<A, R> procedure(uint32_t version, uint32_t number, std::string_view name) {
  return {program, version, number, name, {4000, 0}, true};
}

template <class Entry>
constexpr auto set(uint32_t version) {
  return procedure<Entry, bool>(version, 1, "SET");
}
template <class Entry>
constexpr auto unset(uint32_t version) {
  return procedure<Entry, bool>(version, 2, "UNSET");
}
template <class Entry>
constexpr auto dump(uint32_t version) {
  return procedure<xdr::Void, xdr::List<Entry>>(version, 4, "DUMP");
}

inline constexpr auto getport = procedure<Mapping, uint32_t>(2, 3, "GETPORT");
constexpr auto getaddr(uint32_t version) { return procedure<Binding, Text>(version, 3, "GETADDR"); }
inline constexpr auto getversaddr = procedure<Binding, Text>(4, 9, "GETVERSADDR");

}  // namespace rdmarpc::nlm::portmap
