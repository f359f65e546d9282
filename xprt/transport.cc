#include "xprt/transport.h"

#include <map>
#include <mutex>

#include "base/fork.h"
#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::xprt {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::string, std::unique_ptr<TransportClass>, std::less<>> transports;
};

// The registry is never destroyed, since a static Server or Client may still use its transports at
// exit.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

}  // namespace

void register_transport(std::unique_ptr<TransportClass> transport) {
  const std::lock_guard lock(registry().mutex);
  const std::string scheme(transport->scheme());
  if (!registry().transports.try_emplace(scheme, std::move(transport)).second) {
    throw InvalidArgument(fmt::format("there is a transport for {}:// already", scheme));
  }
}

TransportClass& find_transport(std::string_view scheme) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().transports.find(scheme);
  if (found != registry().transports.end()) {
    return *found->second;
  }
  std::string known;
  for (const auto& [name, transport] : registry().transports) {
    known += (known.empty() ? "" : ", ") + name + "://";
  }
  throw InvalidArgument(
      fmt::format("unknown URL scheme '{}'; use one of {}", escaped(scheme), known));
}

}  // namespace rdmarpc::xprt
