#include "programs/nfs4/state/stateids.h"

#include <sodium.h>

namespace rdmarpc::nfs4 {

// A client could make only its own owners collide, so the key need not be secret.
std::string owner_key(const std::string& name) {
  constexpr std::array<unsigned char, crypto_shorthash_siphashx24_KEYBYTES> key{};
  std::array<unsigned char, crypto_shorthash_siphashx24_BYTES> hash{};
  crypto_shorthash_siphashx24(hash.data(), reinterpret_cast<const unsigned char*>(name.data()),
                              name.size(), key.data());
  // A string of 15 bytes needs no allocation.
  return {hash.begin(), hash.end() - 1};
}

Stat Stateids::find(const Stateid& id, State*& state) {
  state = id.client_tag == client_tag_ ? find(id.number) : nullptr;
  if (state == nullptr) {
    return Stat::bad_stateid;
  }
  if (state->is_revoked) {
    return Stat::deleg_revoked;
  }
  const auto ahead = static_cast<int32_t>(id.sequence - state->id.sequence);
  if (id.sequence == 0 || ahead == 0) {
    return Stat::ok;
  }
  return ahead > 0 ? Stat::bad_stateid : Stat::old_stateid;
}

State* Stateids::find(uint64_t number) {
  const auto found = states_.find(number);
  return found == states_.end() ? nullptr : &found->second;
}

State* Stateids::find(State::Kind kind, const std::string& file_key, const std::string& owner,
                      uint64_t open) {
  const auto found = by_key_.find({file_key, kind, owner, open});
  return found == by_key_.end() ? nullptr : found->second;
}

size_t Stateids::count_of_lock_owner(const std::string& file_key, const std::string& owner) const {
  return std::distance(by_key_.lower_bound({file_key, State::Kind::lock, owner, 0}),
                       by_key_.upper_bound({file_key, State::Kind::lock, owner, UINT64_MAX}));
}

std::shared_ptr<const OpenFile> Stateids::file_of(const std::string& file_key) const {
  const auto found = by_key_.lower_bound({file_key, State::Kind::open, {}, 0});
  return found != by_key_.end() && found->second->file->name.key == file_key ? found->second->file
                                                                             : nullptr;
}

State& Stateids::add(State state) {
  state.id = {0, client_tag_, next_number_++};
  State& added = states_[state.id.number];
  added = std::move(state);
  by_key_[key_of(added)] = &added;
  ++counts_.at(static_cast<size_t>(added.kind));
  if (State* open = find(added.open)) {
    open->locks.insert(added.id.number);
  }
  return added;
}

State Stateids::take(uint64_t number) {
  const auto place = states_.find(number);
  const State& state = place->second;
  by_key_.erase(key_of(state));
  --counts_.at(static_cast<size_t>(state.kind));
  if (State* open = find(state.open)) {
    open->locks.erase(number);
  }
  return std::move(states_.extract(place).mapped());
}

}  // namespace rdmarpc::nfs4
