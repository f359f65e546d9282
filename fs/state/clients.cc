#include "fs/state/clients.h"

#include <algorithm>

#include "rdmarpc/error.h"

namespace rdmarpc::fs {

std::string Clients::key_of(const ClientId& id) {
  return fmt::format("{} {} {} {}", id.address.host(), id.server_address.host(), id.protocol,
                     id.name);
}

std::shared_ptr<StateClient> Clients::add_entry(const ClientId& id, bool had_record_at_start) {
  const std::string prefix = id.address.host() + ' ';
  const auto neighbour = entries_.lower_bound(prefix);
  const bool has_neighbour = neighbour != entries_.end() && neighbour->first.starts_with(prefix);
  auto client =
      std::make_shared<StateClient>(id, had_record_at_start,
                                    has_neighbour ? neighbour->second.client->shares_of_host
                                                  : std::make_shared<std::atomic<size_t>>(0));
  entries_[key_of(id)] = {client, had_record_at_start ? Clock::time_point() : Clock::now()};
  return client;
}

Clients::Clients(const std::string& state_directory, Clock::duration grace_period)
    : records_(state_directory),
      start_number_(records_.take_start_number()),
      grace_period_(grace_period) {
  for (const ClientId& id : records_.read()) {
    add_entry(id, true);
  }
  in_grace_ = !entries_.empty();
}

std::shared_ptr<StateClient> Clients::find(const ClientId& id) {
  const std::string key = key_of(id);
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    return nullptr;
  }
  found->second.used_at = Clock::now();
  return found->second.client;
}

std::shared_ptr<StateClient> Clients::enroll(const ClientId& id, IfUnwritable if_unwritable) {
  if (std::shared_ptr<StateClient> known = find(id)) {
    return known;
  }
  const std::lock_guard records_lock(records_mutex_);
  if (std::shared_ptr<StateClient> known = find(id)) {
    return known;
  }
  if (const std::string limit = limit_reached_by(id); !limit.empty()) {
    log_(LogLevel::error, "refused an open or a lock to {}: {}", id.address.host(), limit);
    return nullptr;
  }
  bool is_recorded = true;
  try {
    records_.add(id);
  } catch (const Error& error) {
    log_(LogLevel::error, "{} can have no lock: {}", id.address.host(), error.what());
    if (if_unwritable == IfUnwritable::refuse) {
      return nullptr;
    }
    is_recorded = false;
  }
  const std::lock_guard lock(mutex_);
  std::shared_ptr<StateClient> client = add_entry(id, false);
  client->is_recorded = is_recorded;
  return client;
}

std::string Clients::limit_reached_by(const ClientId& id) const {
  if (id.name.size() > max_name) {
    return fmt::format("its name has over {} bytes", max_name);
  }
  if (at(id.address).size() >= max_for_host) {
    return fmt::format("that address has {} clients already", max_for_host);
  }
  // Only the holder of `records_mutex_` adds or removes entries.
  return entries_.size() >= max_clients ? fmt::format("there are {} clients already", max_clients)
                                        : "";
}

std::vector<std::shared_ptr<StateClient>> Clients::at(const Address& host) const {
  const std::string prefix = host.host() + ' ';
  std::vector<std::shared_ptr<StateClient>> found;
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.lower_bound(prefix);
       next != entries_.end() && next->first.starts_with(prefix); ++next) {
    found.push_back(next->second.client);
  }
  return found;
}

std::vector<ClientId> Clients::list() const {
  std::vector<ClientId> ids;
  const std::lock_guard lock(mutex_);
  ids.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) {
    ids.push_back(entry.client->id);
  }
  return ids;
}

size_t Clients::end(const Address& host) {
  const std::vector<std::shared_ptr<StateClient>> clients = at(host);
  end(clients);
  return clients.size();
}

void Clients::end(const std::vector<std::shared_ptr<StateClient>>& clients) {
  const std::lock_guard records_lock(records_mutex_);
  // A client that has ended already is skipped, since a new client may have its id by now.
  std::vector<ClientId> ids;
  for (const std::shared_ptr<StateClient>& client : clients) {
    if (!client->has_ended) {
      ids.push_back(client->id);
    }
  }
  records_.remove(ids);
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<StateClient>& client : clients) {
    if (!client->has_ended.exchange(true)) {
      entries_.erase(key_of(client->id));
    }
  }
}

void Clients::set_recorded(StateClient& client, bool is_recorded) {
  const std::lock_guard records_lock(records_mutex_);
  if (!client.has_ended && client.is_recorded != is_recorded) {
    is_recorded ? records_.add(client.id) : records_.remove({client.id});
    client.is_recorded = is_recorded;
  }
}

std::string Clients::server_id() {
  const std::lock_guard records_lock(records_mutex_);
  return records_.server_id();
}

void Clients::start_grace(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (in_grace_ && !grace_end_) {
    grace_end_ = now + grace_period_;
    log(LogLevel::info, "for {} s, only earlier locks can be reclaimed; clients that had some: {}",
        std::chrono::ceil<std::chrono::seconds>(grace_period_).count(), entries_.size());
  }
}

Clients::Clock::duration Clients::grace_left(Clock::time_point now) const {
  const std::lock_guard lock(mutex_);
  const Clock::duration left = grace_end_ ? *grace_end_ - now : grace_period_;
  return in_grace_ ? std::max(left, Clock::duration(1)) : Clock::duration::zero();
}

bool Clients::should_end_grace(Clock::time_point now) const {
  return (grace_end_ && now >= *grace_end_) || std::ranges::all_of(entries_, [](const auto& item) {
           return !item.second.client->may_reclaim || item.second.client->has_finished_reclaiming;
         });
}

void Clients::expire(Clock::time_point now) {
  const std::lock_guard records_lock(records_mutex_);
  std::vector<ClientId> unused;
  {
    const std::lock_guard lock(mutex_);
    // A crash within the grace period must leave every record.
    if (in_grace_ && !should_end_grace(now)) {
      return;
    }
    std::erase_if(entries_, [&](const auto& item) {
      const Entry& entry = item.second;
      const bool is_removed =
          entry.client.use_count() == 1 && (in_grace_ || now >= entry.used_at + linger);
      // A version 4 client that is still reclaiming loses its record, since others may now take the
      // state that it has not reclaimed.
      const bool is_late = in_grace_ && entry.client->may_reclaim && entry.client->lease() &&
                           !entry.client->has_finished_reclaiming;
      if (is_removed || is_late) {
        entry.client->is_recorded = false;
        unused.push_back(entry.client->id);
      }
      return is_removed;
    });
  }
  // The records are removed before the grace period ends, or after another restart a client could
  // reclaim what others have had since.
  try {
    records_.remove(unused);
  } catch (const Error& error) {
    log_(LogLevel::error, "{}", error.what());
  }
  if (in_grace_.exchange(false)) {
    log(LogLevel::info, "the grace period has ended");
  }
}

}  // namespace rdmarpc::fs
