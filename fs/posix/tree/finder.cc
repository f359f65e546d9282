#include "fs/posix/tree/finder.h"

#include <system_error>

#include "base/thread.h"

namespace rdmarpc::fs::posix {
namespace {

using namespace std::chrono_literals;

// Linux clients sleep for 5 s when told to try later, so a short search is worth waiting for.
constexpr auto patience = 500ms;
// A file that was not found may have been moved out of the export, and may come back.
constexpr auto miss_lifetime = 30s;
constexpr size_t max_wanted = 4096;
constexpr size_t max_gone = 32768;

auto now() { return std::chrono::steady_clock::now(); }

}  // namespace

Finder::Finder(const Tree& tree, size_t capacity)
    : tree_(tree), index_(tree.root_id().inode, capacity) {}

Finder::~Finder() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (searcher_.joinable()) {
    searcher_.join();
  }
}

Errc Finder::open(const FileId& id, Opened& file) {
  const Errc hinted = follow_hints(id, file);
  if (hinted != Errc::not_found && hinted != Errc::access_denied) {
    return hinted;
  }
  const Errc searched = await_search(id, file);
  if (Opened again; !failed(searched) && tree_.ids().are_pinned()) {
    follow_hints(id, again);  // This pins the directories above it.
  }
  // Behind a directory that is closed to us, the file may well exist.
  return searched == Errc::stale && hinted == Errc::access_denied ? hinted : searched;
}

Errc Finder::follow_hints(const FileId& id, Opened& file) {
  Errc result = Errc::not_found;
  for (const NameIndex::Path& path : index_.paths(id.inode)) {
    Errc status = Errc::ok;
    int directory = tree_.root();
    for (size_t i = 0; i < path.size() && !failed(status); ++i) {
      status = tree_.open_child(directory, path[i].c_str(), file);
      directory = file.fd.get();
      if (!failed(status) && i + 1 < path.size()) {
        tree_.ids().hold(directory);
      }
    }
    status = failed(status) ? status : tree_.ids().check(id, file.fd.get(), file.stat);
    if (status == Errc::access_denied) {
      result = status;
    } else if (status != Errc::not_found && status != Errc::not_directory) {
      return status;
    }
  }
  return result;
}

Errc Finder::await_search(const FileId& id, Opened& file) {
  std::unique_lock lock(mutex_);
  if (const auto gone = gone_.find(id); gone != gone_.end() && now() < gone->second) {
    return Errc::stale;
  }
  auto found = wanted_.find(id);
  if (found == wanted_.end()) {
    if (wanted_.size() == max_wanted) {
      return Errc::try_later;
    }
    if (!searcher_.joinable()) {
      try {
        searcher_ = start_thread("nfs-search", [this] { search(); });
      } catch (const std::system_error&) {
        return Errc::try_later;
      }
    }
    found = wanted_.emplace(id, std::make_shared<Wanted>(Wanted{now()})).first;
    changed_.notify_all();
  }
  const std::shared_ptr<Wanted> wanted = found->second;
  changed_.wait_until(lock, wanted->since + patience, [&] { return wanted->outcome.has_value(); });
  if (wanted->outcome != Errc::ok) {
    return wanted->outcome.value_or(Errc::try_later);
  }
  lock.unlock();
  file.fd.reset(::fcntl(wanted->file.fd.get(), F_DUPFD_CLOEXEC, 0));
  const Errc status = file.fd ? stat_of(file.fd.get(), file.stat) : Errc::try_later;
  file.stat.stx_ino = id.inode;
  return status;
}

void Finder::deleted(const FileId& id) {
  const std::lock_guard lock(mutex_);
  mark_gone(id, Instant::max());
}

void Finder::mark_gone(const FileId& id, Instant until) {
  if (gone_.insert_or_assign(id, until).second) {
    gone_order_.push_back(id);
  }
  if (gone_order_.size() > max_gone) {
    gone_.erase(gone_order_.front());
    gone_order_.pop_front();
  }
}

void Finder::settle(const FileId& id, Errc outcome, Opened file) {
  if (outcome == Errc::stale) {
    mark_gone(id, now() + miss_lifetime);
  }
  if (const auto entry = wanted_.extract(id)) {
    entry.mapped()->file = std::move(file);
    entry.mapped()->outcome = outcome;
    changed_.notify_all();
  }
}

void Finder::search() {
  const Walk::Visitor visitor = std::bind_front(&Finder::visit, this);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !wanted_.empty(); });
    if (stopping_) {
      return;
    }
    for (const auto& [id, wanted] : wanted_) {
      wanted->in_this_walk = true;
    }
    lock.unlock();
    judge_misses(Walk::run(tree_, visitor));
    lock.lock();
    walked_once_ = true;
  }
}

bool Finder::visit(const std::vector<Walk::Level>& levels, int directory,
                   const Walk::Entry& entry) {
  const auto& [name, number] = entry;
  index_.offer(number, levels.back().inode, name);
  std::vector<FileId> candidates;
  {
    const std::lock_guard lock(mutex_);
    // The first walk goes on to fill the index, since after a restart more misses will follow.
    if (stopping_ || (wanted_.empty() && walked_once_)) {
      return false;
    }
    for (auto next = wanted_.lower_bound({.inode = number});
         next != wanted_.end() && next->first.inode == number; ++next) {
      candidates.push_back(next->first);
    }
  }
  for (const FileId& id : candidates) {
    Opened file;
    Errc status = tree_.open_child(directory, name.c_str(), file);
    status = failed(status) ? status : tree_.ids().check(id, file.fd.get(), file.stat);
    if (!failed(status)) {
      for (size_t i = 1; i < levels.size(); ++i) {
        index_.remember(levels[i].inode, levels[i - 1].inode, levels[i].name);
      }
      index_.remember(id.inode, levels.back().inode, name);
    }
    if (status != Errc::not_found) {
      const std::lock_guard lock(mutex_);
      settle(id, status, std::move(file));
    }
  }
  return true;
}

void Finder::judge_misses(Walk::End end) {
  if (end == Walk::End::stopped) {
    return;
  }
  std::unique_lock lock(mutex_);
  for (const auto& [id, wanted] : decltype(wanted_)(wanted_)) {
    // A client's rename may have told the index meanwhile.
    lock.unlock();
    Opened file;
    const Errc hinted = follow_hints(id, file);
    lock.lock();
    if (hinted == Errc::ok || hinted == Errc::stale) {
      settle(id, hinted, std::move(file));
    } else if (end == Walk::End::failed) {
      settle(id, Errc::try_later);
    } else if (wanted->in_this_walk) {
      // A busy tree is never still, so there it takes several misses in a row.
      const unsigned enough = now() - wanted->since < 2s ? 32 : 3;
      if (end == Walk::End::whole || ++wanted->misses >= enough) {
        settle(id, Errc::stale);
      }
    }
  }
}

}  // namespace rdmarpc::fs::posix
