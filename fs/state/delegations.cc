#include "fs/state/delegations.h"

#include <utility>
#include <vector>

namespace rdmarpc::fs {

void Delegations::Stripe::erase_if_unused(const File& file) {
  const auto found = files.find(file);
  if (found != files.end() && found->second.holders.empty() && found->second.changes == 0) {
    files.erase(found);
  }
}

Delegations::Change Delegations::begin_change(const File& file, Holder changer) {
  Stripe& stripe = stripe_of(file);
  std::unique_lock lock(stripe.mutex);
  Entry& entry = stripe.files[file];
  if (entry.holders.size() == entry.holders.count(changer)) {
    ++entry.changes;
    lock.unlock();
    return {this, [self = shared_from_this(), &stripe, file](void* /*unused*/) {
              const std::lock_guard ending(stripe.mutex);
              --stripe.files.at(file).changes;
              stripe.erase_if_unused(file);
            }};
  }
  stripe.pause_of(file) = {file, Clock::now() + pause_after_recall};
  std::vector<Recall> recalls;
  for (auto& [holder, recall] : entry.holders) {
    if (holder != changer && recall) {
      recalls.push_back(std::exchange(recall, nullptr));
    }
  }
  lock.unlock();
  for (const Recall& recall : recalls) {
    recall();
  }
  return nullptr;
}

bool Delegations::grant(const File& file, Holder holder, const Recall& recall, bool is_reclaim) {
  Stripe& stripe = stripe_of(file);
  const std::lock_guard lock(stripe.mutex);
  Entry& entry = stripe.files[file];
  const Pause& pause = stripe.pause_of(file);
  const bool is_paused = pause.file == file && Clock::now() < pause.until;
  const bool is_free = is_reclaim || (entry.changes == 0 && !is_paused);
  const bool is_granted = is_free && entry.holders.try_emplace(holder, recall).second;
  stripe.erase_if_unused(file);
  return is_granted;
}

void Delegations::end(const File& file, Holder holder) {
  Stripe& stripe = stripe_of(file);
  const std::lock_guard lock(stripe.mutex);
  if (const auto found = stripe.files.find(file); found != stripe.files.end()) {
    found->second.holders.erase(holder);
    stripe.erase_if_unused(file);
  }
}

}  // namespace rdmarpc::fs
