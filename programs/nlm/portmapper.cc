#include "programs/nlm/portmapper.h"

#include <algorithm>

#include "base/address.h"
#include "programs/nlm/portmap_protocol.h"

namespace rdmarpc::nlm {
namespace {

using portmap::Binding;
using portmap::Mapping;

class Directory {
 public:
  Directory(std::vector<Service> services, std::function<bool(const Address&)> may_list)
      : services_(std::move(services)), may_list_(std::move(may_list)) {}

  /// Gives seen_by(), or else denies the call.
  std::vector<Service> list_for(Call& call) const {
    if (may_list_(call.peer().address())) {
      return seen_by(call);
    }
    call.deny(AuthStat::badcred);
    return {};
  }

  /// One for each program, version and netid, with the address that the call came to.
  std::vector<Service> seen_by(const Call& call) const {
    const Address& host = call.peer().local_address();
    std::vector<Service> seen;
    for (const Service& service : services_) {
      const auto is_same = [&](const Service& other) {
        return other.program == service.program && other.version == service.version &&
               other.transport == service.transport;
      };
      if (listens_at(service.address, host) && std::ranges::none_of(seen, is_same)) {
        seen.emplace_back(service).address = host.with_port(service.address.port());
      }
    }
    return seen;
  }

  /// Unless `exactly`, another version will do. Its server then says which it has.
  std::optional<Address> find(const Call& call, uint32_t program, uint32_t version,
                              std::string_view transport, bool exactly) const {
    for (const Service& service : seen_by(call)) {
      if (service.program == program && service.transport == transport &&
          (service.version == version || !exactly)) {
        return service.address;
      }
    }
    return std::nullopt;
  }

  Text address_for(const Call& call, const Binding& wanted, bool exactly) const {
    std::string_view transport = wanted.netid.value;
    transport.remove_suffix(transport.ends_with('6') ? 1 : 0);
    const std::optional<Address> found =
        find(call, wanted.program, wanted.version,
             transport.empty() ? call.peer().traits().netid : transport, exactly);
    return {found ? universal_address(*found) : ""};
  }

 private:
  const std::vector<Service> services_;
  const std::function<bool(const Address&)> may_list_;
};

template <class Entry>
Program without_registration(uint32_t version) {
  Program program("portmap", portmap::program, version);
  program.add(portmap::set<Entry>(version), [](const Entry&) { return false; });
  program.add(portmap::unset<Entry>(version), [](const Entry&) { return false; });
  return program;
}

Program portmapper_version_2(const std::shared_ptr<const Directory>& directory) {
  Program program = without_registration<Mapping>(2);
  program.add(portmap::getport, [directory](Call& call, const Mapping& wanted) {
    const char* const transport = wanted.protocol == IPPROTO_TCP   ? "tcp"
                                  : wanted.protocol == IPPROTO_UDP ? "udp"
                                                                   : "";
    return uint32_t{directory->find(call, wanted.program, wanted.version, transport, false)
                        .value_or(Address())
                        .port()};
  });
  program.add(portmap::dump<Mapping>(2), [directory](Call& call, xdr::Void) {
    xdr::List<Mapping> list;
    for (const Service& service : directory->list_for(call)) {
      if (service.transport == "tcp" || service.transport == "udp") {
        const uint32_t protocol = service.transport == "tcp" ? IPPROTO_TCP : IPPROTO_UDP;
        list.items.push_back({service.program, service.version, protocol, service.address.port()});
      }
    }
    return list;
  });
  return program;
}

Program rpcbind_version(uint32_t version, const std::shared_ptr<const Directory>& directory) {
  Program program = without_registration<Binding>(version);
  program.add(portmap::getaddr(version), [directory](Call& call, const Binding& wanted) {
    return directory->address_for(call, wanted, false);
  });
  if (version == portmap::getversaddr.version) {
    program.add(portmap::getversaddr, [directory](Call& call, const Binding& wanted) {
      return directory->address_for(call, wanted, true);
    });
  }
  program.add(portmap::dump<Binding>(version), [directory](Call& call, xdr::Void) {
    xdr::List<Binding> list;
    for (const Service& service : directory->list_for(call)) {
      list.items.push_back({service.program,
                            service.version,
                            {service.netid()},
                            {universal_address(service.address)},
                            {"rdmarpc"}});
    }
    return list;
  });
  return program;
}

}  // namespace

bool listens_at(const Address& bound, const Address& host) {
  return bound.family() == host.family() &&
         (bound.is_wildcard() || bound.host_bytes() == host.host_bytes());
}

std::vector<Program> make_portmapper(std::vector<Service> services,
                                     std::function<bool(const Address&)> may_list) {
  const auto directory =
      std::make_shared<const Directory>(std::move(services), std::move(may_list));
  return {portmapper_version_2(directory), rpcbind_version(3, directory),
          rpcbind_version(4, directory)};
}

}  // namespace rdmarpc::nlm
