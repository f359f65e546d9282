#include "xprt/net/peer_origin.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include <charconv>
#include <cstring>

#include "base/log.h"

namespace rdmarpc::xprt {
namespace {

template <class Body>
struct NetlinkMessage {
  nlmsghdr head;
  Body body;
};

void copy_host(const Address& address, __be32 (&target)[4]) {
  const auto bytes = address.host_bytes();
  const size_t size = address.family() == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  std::memcpy(target, &bytes[bytes.size() - size], size);
}

uint32_t zone_of(const Address& address) {
  return address.family() == AF_INET6
             ? reinterpret_cast<const sockaddr_in6*>(address.data())->sin6_scope_id
             : 0;
}

}  // namespace

PeerOriginFinder::PeerOriginFinder()
    : netlink_(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)) {
  if (!netlink_) {
    log(LogLevel::warning,
        "cannot ask who owns a local client's socket: {}; permit AF_NETLINK to this process",
        errno_text(errno));
  }
  first_unprivileged_port_.reset(
      ::open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_RDONLY | O_CLOEXEC));
}

PeerOrigin PeerOriginFinder::find(const Address& local, const Address& peer) {
  const std::optional<uint32_t> owner = owner_of(local, peer);
  const bool is_local = owner || peer.is_loopback() || peer.host_bytes() == local.host_bytes();
  const bool reserved =
      peer.port() < IPPORT_RESERVED && (!is_local || needs_privilege_here(peer.port()));
  return {.privileged = reserved || owner == 0U, .local_uid = owner};
}

PeerOrigin PeerOriginFinder::find_by_port(const Address& local, const Address& peer) const {
  const bool is_local = peer.is_loopback() || peer.host_bytes() == local.host_bytes();
  return {peer.port() < IPPORT_RESERVED && (!is_local || needs_privilege_here(peer.port()))};
}

std::optional<uint32_t> PeerOriginFinder::owner_of(const Address& local, const Address& peer) {
  NetlinkMessage<inet_diag_req_v2> request{
      {.nlmsg_len = sizeof request,
       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
       .nlmsg_flags = NLM_F_REQUEST},
      {.sdiag_family = static_cast<uint8_t>(peer.family()),
       .sdiag_protocol = IPPROTO_TCP,
       .idiag_states = UINT32_MAX,
       .id = {.idiag_sport = htons(peer.port()),
              .idiag_dport = htons(local.port()),
              .idiag_if = zone_of(peer),
              .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  copy_host(peer, request.body.id.idiag_src);
  copy_host(local, request.body.id.idiag_dst);

  // The kernel answers within send(). Only it, and root, can send to this socket.
  NetlinkMessage<inet_diag_msg> reply{};
  if (::send(netlink_.get(), &request, sizeof request, 0) < 0 ||
      ::recv(netlink_.get(), &reply, sizeof reply, 0) != sizeof reply ||
      reply.head.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // If no connection matches, the kernel reports any listener on the peer's port. It may also
  // report root as the owner of a closed socket, which has no inode.
  const bool connected = reply.body.id.idiag_dport == request.body.id.idiag_dport;
  return connected && reply.body.idiag_inode != 0 ? std::optional(reply.body.idiag_uid)
                                                  : std::nullopt;
}

bool PeerOriginFinder::needs_privilege_here(uint16_t port) const {
  std::array<char, 8> text{};
  unsigned first = 0;
  if (::pread(first_unprivileged_port_.get(), text.data(), text.size(), 0) > 0) {
    std::from_chars(text.data(), text.data() + text.size(), first);
  }
  return port < first;
}

}  // namespace rdmarpc::xprt
