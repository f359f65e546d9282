#include <fmt/format.h>

#include "cmd/rdmarpcctl/table.h"
#include "cmd/rdmarpcctl/views.h"
#include "mgmt/text.h"

namespace rdmarpc::cmd {
namespace {

std::string version_of(const v1::Client& client) {
  return fmt::format("4.{}", client.minor_version());
}

std::string lease_of(const v1::Client& client) {
  return client.lease_expired() ? "expired" : "valid";
}

}  // namespace

std::string view(const v1::ClientList& list) {
  // The name is last, because it may be long and have spaces.
  Table table({">ID", "ADDRESS", "VERSION", "LEASE", ">IDLE", ">OPENS", ">LOCK OWNERS",
               ">DELEGATIONS", "NAME"});
  for (const v1::Client& client : list.clients()) {
    table.add({std::to_string(client.id()), client.address(), version_of(client), lease_of(client),
               time_text(client.idle_seconds()), std::to_string(client.opens()),
               std::to_string(client.lock_owners()), std::to_string(client.delegations()),
               client.name()});
  }
  return table.text(list.obstacle().empty()
                        ? "no clients of NFS version 4"
                        : "not serving NFS version 4: " + mgmt::printable_message(list.obstacle()));
}

std::string view(const v1::ClientDetails& details) {
  const v1::Client& client = details.client();
  Table facts;
  facts.add({"id", std::to_string(client.id())});
  facts.add({"address", client.address()});
  facts.add({"name", client.name()});
  facts.add({"version", version_of(client)});
  facts.add({"lease", lease_of(client)});
  facts.add({"idle", time_text(client.idle_seconds())});
  facts.add({"sessions", std::to_string(client.sessions())});
  facts.add({"backchannel", client.backchannel() ? "up" : "down"});

  Table states({"KIND", "ACCESS", "DENY", "EXPORT", "FILE"});
  for (const v1::ClientDetails::State& state : details.states()) {
    states.add({state.kind(), state.access(), state.deny(), state.export_path(), state.file()});
  }
  std::string text = facts.text() + '\n' + states.text("no opens, locks or delegations");
  const uint64_t total = client.opens() + client.lock_owners() + client.delegations();
  if (const uint64_t shown = details.states_size(); total > shown) {
    text += fmt::format("and {} more; raise --limit\n", total - shown);
  }
  return text;
}

}  // namespace rdmarpc::cmd
