#include "fs/exports/clients/host_names.h"

#include <netdb.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "rdmarpc/address.h"

namespace rdmarpc::fs {
namespace {

using Words = LookupCache::Words;

constexpr size_t resolver_buffer_size = 64 << 10;
/// Each alias costs a look-up.
constexpr size_t max_names_of_address = 16;

BoundedLog resolver_log;

std::optional<Words> resolve_forward(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &first);
  if (error == EAI_NONAME || error == EAI_NODATA) {
    return Words();
  }
  if (error != 0) {
    resolver_log(LogLevel::warning, "cannot look up the host {}: {}", name, ::gai_strerror(error));
    return std::nullopt;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  Words addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    addresses.push_back(Address(each->ai_addr).host());
  }
  return addresses;
}

std::optional<Words> find_addresses(const std::string& name) {
  std::optional<Words> addresses = resolve_forward(name);
  if (addresses && addresses->empty()) {
    resolver_log(LogLevel::warning, "the host {} is unknown, so no client matches it", name);
  }
  return addresses;
}

// Unlike getnameinfo(), this call gives the aliases, where /etc/hosts often has the full name.
std::optional<Words> resolve_backward(const Address& address) {
  const std::array<uint8_t, 16> bytes = address.host_bytes();
  const socklen_t size = address.family() == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  std::vector<char> buffer(resolver_buffer_size);
  hostent entry{};
  hostent* found = nullptr;
  int error = 0;
  ::gethostbyaddr_r(bytes.data() + bytes.size() - size, size, address.family(), &entry,
                    buffer.data(), buffer.size(), &found, &error);
  if (found == nullptr) {
    return error == HOST_NOT_FOUND || error == NO_DATA ? std::optional(Words()) : std::nullopt;
  }
  Words names{entry.h_name};
  for (char** alias = entry.h_aliases; *alias != nullptr && names.size() < max_names_of_address;
       ++alias) {
    names.emplace_back(*alias);
  }
  return names;
}

std::optional<Words> find_confirmed_names(const std::string& address) {
  const std::optional<Words> claimed =
      resolve_backward(Address::parse(address).value_or(Address()));
  if (!claimed) {
    resolver_log(LogLevel::warning, "cannot look up the name of {}: the resolver fails", address);
    return std::nullopt;
  }
  Words names;
  for (const std::string& name : *claimed) {
    const std::optional<Words> addresses = resolve_forward(name);
    if (!addresses) {
      return std::nullopt;
    }
    if (std::ranges::count(*addresses, address) != 0) {
      names.push_back(in_lower_case(name));
    } else {
      resolver_log(LogLevel::warning, "the name {} of {} does not lead back to it, and is ignored",
                   name, address);
    }
  }
  return names;
}

// innetgr() would let a member with an empty host part stand for every host.
std::optional<Words> find_netgroup(const std::string& group) {
  std::optional<Words> hosts;
  if (::setnetgrent(group.c_str()) != 0) {
    hosts.emplace();
    std::vector<char> buffer(resolver_buffer_size);
    char* host = nullptr;
    char* user = nullptr;
    char* domain = nullptr;
    while (::getnetgrent_r(&host, &user, &domain, buffer.data(), buffer.size()) != 0) {
      if (host != nullptr) {
        hosts->push_back(in_lower_case(host));
      }
    }
  } else {
    resolver_log(LogLevel::warning, "cannot find the netgroup {}", group);
  }
  ::endnetgrent();
  return hosts;
}

// Each cache has its own threads, so that look-ups of clients' addresses cannot delay those of the
// names in the rules.
struct NameCaches {
  LookupCache addresses{{.find = find_addresses, .max_threads = 16, .outlasts_failures = true}};
  LookupCache names{{.find = find_confirmed_names, .max_threads = 16, .outlasts_failures = true}};
  // libc has one cursor for netgroups, and reports a deleted group as it does a failure.
  LookupCache netgroups{{.find = find_netgroup, .max_threads = 1, .outlasts_failures = false}};
};

NameCaches& name_caches() {
  static auto* const caches = new NameCaches;
  return *caches;
}

}  // namespace

LookupCache::Answer addresses_of_host(const std::string& name) {
  return name_caches().addresses.get(name);
}

LookupCache::Answer names_of_address(const std::string& address) {
  return name_caches().names.get(address);
}

LookupCache::Answer hosts_in_netgroup(const std::string& group) {
  return name_caches().netgroups.get(group);
}

void renew_host_names() {
  name_caches().addresses.expire();
  name_caches().names.expire();
  name_caches().netgroups.expire();
}

std::string in_lower_case(std::string text) {
  for (char& c : text) {
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return text;
}

}  // namespace rdmarpc::fs
