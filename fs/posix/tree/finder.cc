#include "fs/posix/tree/finder.h"

#include <climits>
#include <filesystem>

namespace rdmarpc::fs::posix {
namespace {

/// Whether this status of a path means that the file may still be elsewhere.
bool may_be_elsewhere(Errc status) {
  return status == Errc::not_found || status == Errc::access_denied;
}

}  // namespace

Finder::Finder(std::shared_ptr<const Tree> tree, std::shared_ptr<Resources> resources)
    : tree_(std::move(tree)),
      resources_(std::move(resources)),
      index_(tree_->root_id().inode, resources_->limits.index_entries, resources_->index_budget),
      wanted_(
          std::make_shared<WantedFiles>(std::shared_ptr<Timers>(resources_, &resources_->timers))) {
}

Task<Errc> Finder::open(Context& context, const FileId& id, bool may_wait, Opened& file) {
  const Errc hinted = follow_hints(id, file);
  if (!may_be_elsewhere(hinted)) {
    co_return hinted;
  }
  const std::optional<Answer> earlier = wanted_->recent_answer(id);
  Errc status = earlier ? take(*earlier, id, file) : Errc::not_found;
  const Clock::time_point deadline = Clock::now() + resources_->limits.search_patience;
  // The file may move again between the search's answer and this call's turn.
  while (status == Errc::not_found) {
    file.fd.reset();
    const Clock::duration patience = deadline - Clock::now();
    if (!wanted_->want(id) || !start_search() || !may_wait || patience.count() <= 0) {
      co_return Errc::try_later;
    }
    const Answer answer = co_await wanted_->wait(context, id, patience);
    status = take(answer, id, file);
  }
  // Below a directory that the server may not search, the file may well exist.
  co_return status == Errc::stale&& hinted == Errc::access_denied ? hinted : status;
}

void Finder::learn_path(const FileId& id, int fd) {
  const std::optional<std::string> known = tree_->path_of(fd);
  std::array<char, PATH_MAX> space;
  const char* const hint = index_.write_path(id.inode, space);
  if (known && (hint == nullptr || *known != hint)) {
    const std::filesystem::path names(*known);
    Opened unused;
    follow({names.begin(), names.end()}, id, true, unused);
  }
}

Errc Finder::follow_hints(const FileId& id, Opened& file) {
  Errc result = Errc::not_found;
  for (const NameIndex::Path& path : index_.paths(id.inode)) {
    const Errc status = follow(path, id, false, file);
    if (!may_be_elsewhere(status)) {
      return status;
    }
    result = status == Errc::access_denied ? status : result;
  }
  return result;
}

Errc Finder::follow(const NameIndex::Path& path, const FileId& id, bool learn, Opened& file) {
  int directory = tree_->root();
  uint64_t parent = tree_->root_id().inode;
  for (size_t i = 0; i < path.size(); ++i) {
    if (const Errc status = tree_->open_child(directory, path[i].c_str(), file); failed(status)) {
      return status == Errc::not_directory || status == Errc::cross_device ? Errc::not_found
                                                                           : status;
    }
    directory = file.fd.get();
    if (learn) {
      index_.remember(file.stat.stx_ino, parent, path[i]);
      parent = file.stat.stx_ino;
    }
    if (i + 1 < path.size()) {
      tree_->ids().hold(directory);
    }
  }
  return tree_->ids().check(id, file.fd.get(), file.stat);
}

Errc Finder::take(const Answer& answer, const FileId& id, Opened& file) {
  if (failed(answer.status)) {
    return answer.status;
  }
  // With pins, this also pins the directories above the file.
  Errc status = answer.path.empty() ? follow_hints(id, file) : follow(answer.path, id, true, file);
  if (failed(status) && answer.file) {
    file.fd.reset(::fcntl(answer.file->get(), F_DUPFD_CLOEXEC, 0));
    status = file.fd ? stat_of(file.fd.get(), file.stat) : Errc::try_later;
    file.stat.stx_ino = id.inode;
  }
  return may_be_elsewhere(status) ? Errc::not_found : status;
}

bool Finder::start_search() {
  const std::lock_guard lock(mutex_);
  if (!searching_) {
    searching_ = resources_->searchers.post(tree_->mount().device,
                                            [self = shared_from_this()] { self->search(); });
  }
  return searching_;
}

// Each walk is a job of its own, so that exports take turns at the threads.
void Finder::search() {
  if (!stopping_) {
    wanted_->begin_walk();
    settle_missing_files(Walk::run(*tree_, std::bind_front(&Finder::visit, this)));
    fills_index_ = false;
  }
  {
    const std::lock_guard lock(mutex_);
    searching_ = false;
  }
  if (!stopping_ && !wanted_->empty()) {
    start_search();
  }
}

bool Finder::visit(const std::vector<Walk::Level>& levels, int directory,
                   const Walk::Entry& entry) {
  const auto& [name, number] = entry;
  // The first walk goes on to fill the index, since after a restart more misses will follow.
  fills_index_ &= index_.offer(number, levels.back().inode, name);
  std::vector<FileId> candidates;
  if (stopping_ || (!wanted_->find_number(number, candidates) && !fills_index_)) {
    return false;
  }
  for (const FileId& id : candidates) {
    Opened file;
    Answer answer{tree_->open_child(directory, name.c_str(), file)};
    if (!failed(answer.status)) {
      answer.status = tree_->ids().check(id, file.fd.get(), file.stat);
    }
    if (!failed(answer.status)) {
      for (size_t i = 1; i < levels.size(); ++i) {
        index_.remember(levels[i].inode, levels[i - 1].inode, levels[i].name);
        answer.path.push_back(levels[i].name);
      }
      index_.remember(id.inode, levels.back().inode, name);
      answer.path.push_back(name);
      answer.file = hand_over(std::move(file.fd));
    }
    // A subvolume is listed under a number that a file may have too.
    if (answer.status != Errc::not_found && answer.status != Errc::cross_device) {
      wanted_->settle(id, std::move(answer));
    }
  }
  return true;
}

void Finder::settle_missing_files(Walk::End end) {
  if (end == Walk::End::stopped) {
    return;
  }
  for (const auto& [id, since, misses] : wanted_->end_walk()) {
    // A busy tree changes during every walk, so there a file counts as gone only after several
    // misses in a row.
    const unsigned in_a_busy_tree = Clock::now() - since < std::chrono::seconds(2) ? 32 : 3;
    // A client's rename may have updated the index meanwhile.
    Opened file;
    const Errc hinted = follow_hints(id, file);
    if (hinted == Errc::ok) {
      wanted_->settle(id, {hinted, {}, hand_over(std::move(file.fd))});
    } else if (hinted != Errc::stale && end == Walk::End::failed) {
      wanted_->settle(id, {Errc::try_later});
    } else if (hinted == Errc::stale || misses >= (end == Walk::End::whole ? 1 : in_a_busy_tree)) {
      wanted_->settle(id, {Errc::stale});
    }
  }
}

std::shared_ptr<const Fd> Finder::hand_over(Fd file) {
  struct Counted {
    Counted(std::shared_ptr<Account> payer, Fd found)
        : account(std::move(payer)), charge(*account), fd(std::move(found)) {}

    const std::shared_ptr<Account> account;
    const Charge charge;
    const Fd fd;
  };
  const std::shared_ptr<Account>& account = resources_->found_files;
  if (account->held() >= max_handed_over * resources_->limits.searches) {
    return nullptr;
  }
  const auto counted = std::make_shared<Counted>(account, std::move(file));
  return {counted, &counted->fd};
}

}  // namespace rdmarpc::fs::posix
