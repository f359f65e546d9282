#include "programs/nfs3/server/walk.h"

#include <algorithm>
#include <string_view>

namespace rdmarpc::nfs3 {
namespace {

// Deeper levels are opened again by name.
constexpr size_t open_levels = 16;

}  // namespace

Walk::End Walk::run(const Tree& tree, const Visitor& visitor) {
  Walk walk(tree, visitor);
  Opened root;
  if (failed(tree.open_root(root))) {
    return End::failed;
  }
  walk.enter(std::move(root), "");
  while (!walk.levels_.empty() && walk.end_ != End::stopped) {
    std::vector<std::string>& unvisited = walk.levels_.back().unvisited;
    if (unvisited.empty()) {
      walk.levels_.pop_back();
      continue;
    }
    std::string name = std::move(unvisited.back());
    unvisited.pop_back();
    Opened child;
    if (const NfsStat status = walk.open_below(name, child); failed(status)) {
      walk.note(status);
    } else if (S_ISDIR(child.stat.stx_mode)) {
      walk.enter(std::move(child), std::move(name));
    }
  }
  return walk.end_;
}

NfsStat Walk::open_below(const std::string& name, Opened& directory) const {
  int fd = levels_[std::min(levels_.size(), open_levels) - 1].fd.get();
  for (size_t i = open_levels; i < levels_.size(); ++i) {
    if (const NfsStat status = tree_.open_child(fd, levels_[i].name.c_str(), directory);
        failed(status)) {
      return status;
    }
    fd = directory.fd.get();
  }
  return tree_.open_child(fd, name.c_str(), directory);
}

void Walk::enter(Opened directory, std::string name) {
  Fd fd = reopen(directory.fd.get(), O_RDONLY | O_DIRECTORY);
  if (!fd) {
    note(from_errno(errno));
    return;
  }
  levels_.push_back({directory.stat.stx_ino, std::move(name)});
  DirectoryReader reader(fd.get(), 32 << 10);
  while (const dirent64* entry = reader.next()) {
    const std::string_view text = entry->d_name;
    if (text == "." || text == "..") {
      continue;
    }
    if (!visitor_(levels_, fd.get(), *entry)) {
      end_ = End::stopped;
      return;
    }
    if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) {
      levels_.back().unvisited.emplace_back(text);
    }
  }
  note(reader.status());
  // To slip past the walk, a file must leave a directory before that is read, which stamps it.
  note(stat_of(fd.get(), directory.stat));
  const statx_timestamp changed = directory.stat.stx_ctime;
  if (nanoseconds(changed) + (changed.tv_nsec == 0 ? 1'000'000'000 : 0) >= started_) {
    end_ = std::max(end_, End::disturbed);
  }
  if (levels_.size() <= open_levels) {
    levels_.back().fd = std::move(fd);
  }
}

void Walk::note(NfsStat status) {
  if (status == NfsStat::noent || status == NfsStat::notdir || status == NfsStat::stale) {
    end_ = std::max(end_, End::disturbed);
  } else if (failed(status) && status != NfsStat::acces && status != NfsStat::perm) {
    end_ = std::max(end_, End::failed);
  }
}

}  // namespace rdmarpc::nfs3
