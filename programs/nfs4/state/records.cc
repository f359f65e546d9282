#include "programs/nfs4/state/records.h"

#include <fmt/format.h>
#include <sodium.h>

namespace rdmarpc::nfs4 {
namespace {

constexpr std::string_view record_protocol = "nfs4";
constexpr size_t max_shown_owner = 160;
constexpr size_t verifier_digits = 16;
constexpr size_t privilege_digits = 8;

// A NUL ends the part that operators are shown.
std::string stable_name(const ClientIdentity& identity) {
  const std::string text =
      fmt::format("{} {}", identity.sender.uid.value_or(UINT32_MAX), identity.owner);
  std::array<unsigned char, 16> hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size(), nullptr, 0);
  return fmt::format("{}{}{:02x}", identity.owner.substr(0, max_shown_owner), '\0',
                     fmt::join(hash, ""));
}

std::string verifier_text(const ClientIdentity& identity) {
  return fmt::format("{:016x}", identity.verifier);
}

std::string privilege_text(const Sender& sender) {
  return fmt::format("{:08x}", sender.is_privileged ? 0 : sender.local_uid.value_or(UINT32_MAX));
}

}  // namespace

Records::Records(fs::LockState& state) : state_(state) {
  constexpr size_t tail = verifier_digits + privilege_digits;
  for (const fs::ClientId& id : state.clients.list()) {
    if (id.protocol == record_protocol && id.name.size() > tail && state.clients.in_grace()) {
      earlier_.emplace(id.name.substr(0, id.name.size() - tail), id);
    }
    has_other_protocols_ = has_other_protocols_ || id.protocol != record_protocol;
  }
}

void Records::adopt_earlier(Client& client) const {
  if (!state_.clients.in_grace()) {
    return;
  }
  const ClientIdentity& identity = client.identity();
  const Sender& sender = identity.sender;
  const std::string name = stable_name(identity);
  for (auto [next, end] = earlier_.equal_range(name); next != end; ++next) {
    const fs::ClientId& id = next->second;
    const std::shared_ptr<fs::StateClient> record = state_.clients.find(id);
    if (!record || record->lease()) {
      continue;
    }
    const Client::Locked locked = client.mutable_state();
    if (!locked->record && id.name.starts_with(name + verifier_text(identity))) {
      record->set_lease(client.lease());
      locked->record = record;
      locked->last_open_at = Clock::now();
    } else if (id.address.host_bytes() == sender.host.host_bytes() &&
               (sender.is_privileged || id.name.ends_with(privilege_text(sender)))) {
      record->has_finished_reclaiming = true;
    }
  }
}

bool Records::write(Client& client) const {
  const ClientIdentity& identity = client.identity();
  const fs::ClientId id{
      std::string(record_protocol),
      stable_name(identity) + verifier_text(identity) + privilege_text(identity.sender),
      identity.sender.host, identity.server_address};
  // A full disk must not keep clients from reading.
  constexpr auto if_unwritable = fs::Clients::IfUnwritable::go_unrecorded;
  std::shared_ptr<fs::StateClient> record = state_.clients.enroll(id, if_unwritable);
  // The same client may have lost its lease a moment ago, and that state must not come back.
  if (const std::shared_ptr<fs::Lease> lease = record ? record->lease() : nullptr;
      lease && lease != client.lease()) {
    const bool has_ended = !client.lease()->is_revoked() && state_.locks.end_clients({record});
    record = has_ended ? state_.clients.enroll(id, if_unwritable) : nullptr;
  }
  if (!record) {
    return false;
  }
  record->set_lease(client.lease());
  const Client::Locked locked = client.mutable_state();
  locked->record = std::move(record);
  locked->last_open_at = Clock::now();
  return true;
}

}  // namespace rdmarpc::nfs4
