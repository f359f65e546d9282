#include "tirpc/client/destination.h"

#include "svc/resolve.h"
#include "tirpc/options.h"

namespace rdmarpc::tirpc {
namespace {

std::optional<Address> parse_source(const char* text) {
  if (text == nullptr) {
    return std::nullopt;
  }
  std::optional<Address> source = Address::parse(text);
  if (!source) {
    const Url url = Url::parse(std::string("source://") + text);
    source = Address::parse(url.host, url.port.value_or(0));
  }
  if (!source) {
    throw InvalidArgument("the source is not a numeric address; write one such as 0.0.0.0:900");
  }
  return source;
}

std::vector<svc::Resolved> resolve_all(const char* text) try {
  const std::string_view urls = url_text(text);
  std::vector<svc::Resolved> all;
  for (size_t start = 0, end = 0; start <= urls.size(); start = end + 1) {
    end = std::min(urls.find(',', start), urls.size());
    all.push_back(svc::resolve(urls.substr(start, end - start)));
  }
  return all;
} catch (const InvalidArgument& error) {
  throw Unresolved(error, RPC_UNKNOWNPROTO);
} catch (const Error& error) {
  throw Unresolved(error, RPC_UNKNOWNHOST);
}

std::string url_of(const svc::Resolved& server, const Address& address) {
  return std::string(server.transport.scheme()) + "://" + address.to_string();
}

}  // namespace

Destination::Destination(const char* urls, const rdmarpc_options& options) {
  const std::vector<svc::Resolved> servers = resolve_all(urls);
  const svc::Resolved& first = servers.front();
  const std::optional<Address> source = parse_source(options.source);
  TransportOptions transport = transport_options(options);
  // libtirpc's clients take a reserved port too, and servers check for it.
  transport.reserved_port = true;
  address_ = first.addresses.front();
  if (servers.size() > 1) {
    std::vector<Path> paths;
    paths.reserve(servers.size());
    for (const svc::Resolved& server : servers) {
      paths.push_back({url_of(server, server.addresses.front()), source});
    }
    caller_ = &session_.emplace(paths, SessionOptions{.transport = transport});
  }
  // The addresses are tried one at a time, so that address() can tell which one answered.
  for (size_t i = 0; caller_ == nullptr; ++i) {
    address_ = first.addresses[i];
    try {
      const ClientOptions how{transport, {}, source};
      if (first.transport.traits().is_rdma) {
        caller_ = &client_.emplace(url_of(first, address_), how);
      } else {
        stream_ = std::make_shared<StreamClient>(svc::Resolved{first.transport, {address_}}, how);
        caller_ = stream_.get();
      }
    } catch (const Error&) {
      if (i + 1 == first.addresses.size()) {
        throw;
      }
    }
  }
  netid_ = netid_of(first.transport.scheme(), address_);
}

}  // namespace rdmarpc::tirpc
