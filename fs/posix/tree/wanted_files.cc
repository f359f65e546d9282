#include "fs/posix/tree/wanted_files.h"

namespace rdmarpc::fs::posix {
namespace {

// It outlasts a client's pause after JUKEBOX. It is not longer than that, since a file that was not
// found may have been moved out of the export, and may come back.
constexpr std::chrono::seconds answer_lifetime{30};
constexpr size_t max_wanted = 65536;
constexpr size_t max_weight_of_answers = 4 * max_wanted;
constexpr size_t max_deleted = 32768;

}  // namespace

/// It lives in the waiting call. While it is on a list, the lock guards it.
struct WantedFiles::Waiter {
  Waiter(WantedFiles& owner, const FileId& wanted) : files(owner), id(wanted) {}
  ~Waiter() { files.withdraw(id, ticket); }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  WantedFiles& files;
  const FileId id;
  uint64_t ticket = 0;
  Waker waker;
  Answer answer;
};

std::optional<WantedFiles::Answer> WantedFiles::recent_answer(const FileId& id) {
  const std::lock_guard lock(mutex_);
  return kept_answer(id);
}

std::optional<WantedFiles::Answer> WantedFiles::kept_answer(const FileId& id) const {
  if (deleted_.contains(id)) {
    return Answer{Errc::stale};
  }
  const auto found = answers_.find(id);
  if (found == answers_.end() || found->second.until <= Clock::now()) {
    return std::nullopt;
  }
  return Answer{found->second.status, found->second.path};
}

bool WantedFiles::want(const FileId& id) {
  const std::lock_guard lock(mutex_);
  if (wanted_.size() == max_wanted) {
    return wanted_.contains(id);
  }
  answers_.erase(id);
  wanted_.emplace(id, Wanted{Clock::now()});
  return true;
}

Task<WantedFiles::Answer> WantedFiles::wait(Context& context, const FileId& id,
                                            Clock::duration patience) {
  Waiter waiter(*this, id);
  Task<> answered =
      context.wait([this, &waiter,
                    patience](Waker waker) { register_waker(waiter, std::move(waker), patience); },
                   IfAbandoned::cancel);
  co_await answered;
  co_return std::move(waiter.answer);
}

void WantedFiles::register_waker(Waiter& waiter, Waker waker, Clock::duration patience) {
  std::unique_lock lock(mutex_);
  const auto found = wanted_.find(waiter.id);
  if (found == wanted_.end()) {
    waiter.answer = kept_answer(waiter.id).value_or(Answer{});
  } else {
    waiter.ticket = ++last_ticket_;
    const auto give_up = [weak = weak_from_this(), id = waiter.id, ticket = waiter.ticket] {
      const std::shared_ptr<WantedFiles> self = weak.lock();
      if (Waker late = self ? self->withdraw(id, ticket) : Waker()) {
        late();
      }
    };
    if (timers_->after(patience, give_up)) {
      waiter.waker = std::move(waker);
      found->second.waiters.emplace(waiter.ticket, &waiter);
      return;
    }
  }
  lock.unlock();
  waker();
}

Waker WantedFiles::withdraw(const FileId& id, uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  if (const auto found = wanted_.find(id); found != wanted_.end()) {
    if (const auto entry = found->second.waiters.extract(ticket)) {
      return std::move(entry.mapped()->waker);
    }
  }
  return {};
}

void WantedFiles::deleted(const FileId& id) {
  const std::lock_guard lock(mutex_);
  if (deleted_.insert(id).second) {
    deleted_order_.push_back(id);
  }
  if (deleted_order_.size() > max_deleted) {
    deleted_.erase(deleted_order_.front());
    deleted_order_.pop_front();
  }
}

bool WantedFiles::empty() {
  const std::lock_guard lock(mutex_);
  return wanted_.empty();
}

void WantedFiles::begin_walk() {
  const std::lock_guard lock(mutex_);
  for (auto& [id, wanted] : wanted_) {
    wanted.in_this_walk = true;
  }
}

bool WantedFiles::find_number(uint64_t number, std::vector<FileId>& ids) {
  const std::lock_guard lock(mutex_);
  for (auto next = wanted_.lower_bound({.inode = number});
       next != wanted_.end() && next->first.inode == number; ++next) {
    ids.push_back(next->first);
  }
  return !wanted_.empty();
}

std::vector<WantedFiles::Missing> WantedFiles::end_walk() {
  const std::lock_guard lock(mutex_);
  std::vector<Missing> missing;
  missing.reserve(wanted_.size());
  for (auto& [id, wanted] : wanted_) {
    wanted.misses += wanted.in_this_walk ? 1 : 0;
    missing.push_back({id, wanted.since, wanted.misses});
  }
  return missing;
}

void WantedFiles::settle(const FileId& id, Answer answer) {
  std::vector<Waker> wakers;
  {
    const std::lock_guard lock(mutex_);
    const auto entry = wanted_.extract(id);
    if (!entry) {
      return;
    }
    if (answer.status == Errc::stale || answer.status == Errc::ok) {
      keep(id, answer);
    }
    for (const auto& [ticket, waiter] : entry.mapped().waiters) {
      waiter->answer = answer;
      wakers.push_back(std::move(waiter->waker));
    }
  }
  answer.file.reset();
  for (Waker& waker : wakers) {
    waker();
  }
}

void WantedFiles::keep(const FileId& id, const Answer& answer) {
  const Clock::time_point until = Clock::now() + answer_lifetime;
  answers_.insert_or_assign(id, Kept{answer.status, answer.path, until});
  expiries_.push_back({id, until, 1 + answer.path.size()});
  weight_of_answers_ += expiries_.back().weight;
  drop_old_answers();
}

void WantedFiles::drop_old_answers() {
  const Clock::time_point now = Clock::now();
  while (!expiries_.empty() &&
         (expiries_.front().at <= now || weight_of_answers_ > max_weight_of_answers)) {
    const Expiry& oldest = expiries_.front();
    if (const auto found = answers_.find(oldest.id);
        found != answers_.end() && found->second.until == oldest.at) {
      answers_.erase(found);
    }
    weight_of_answers_ -= oldest.weight;
    expiries_.pop_front();
  }
  if (!expiries_.empty() && !has_timer_) {
    has_timer_ = timers_->after(answer_lifetime, [weak = weak_from_this()] {
      if (const std::shared_ptr<WantedFiles> self = weak.lock()) {
        const std::lock_guard lock(self->mutex_);
        self->has_timer_ = false;
        self->drop_old_answers();
      }
    });
  }
}

}  // namespace rdmarpc::fs::posix
