#include "fs/posix/tree/walk.h"

#include <algorithm>

namespace rdmarpc::fs::posix {
namespace {

constexpr unsigned max_readings = 8;

}  // namespace

Walk::End Walk::run(const Tree& tree, const Visitor& visitor) {
  Walk walk(tree, visitor);
  Opened root;
  if (failed(tree.open_root(root))) {
    return End::failed;
  }
  walk.levels_.push_back({root.stat.stx_ino, ""});
  walk.read(std::move(root));
  while (!walk.levels_.empty() && walk.end_ != End::stopped) {
    walk.step();
  }
  return walk.end_;
}

void Walk::step() {
  Level& level = levels_.back();
  Opened directory;
  if (!level.unvisited.empty()) {
    const auto& [name, number] = *level.unvisited.back();
    level.unvisited.pop_back();
    const Errc status = open_below(name, directory);
    note(status);
    const bool is_directory = !failed(status) && S_ISDIR(directory.stat.stx_mode);
    level.outdated |= !is_directory || directory.stat.stx_ino != number;
    if (is_directory) {
      levels_.push_back({directory.stat.stx_ino, name});
      read(std::move(directory));
    }
    return;
  }
  // A second reading finds the new names, and sees from the ctime whether anything was renamed.
  if (std::exchange(level.outdated, false)) {
    const Errc status = open_below(".", directory);
    if (!failed(status) && directory.stat.stx_ino == level.inode && level.readings < max_readings) {
      read(std::move(directory));
      return;
    }
    note(status);
    end_ = std::max(end_, End::disturbed);
  }
  levels_.pop_back();
}

Errc Walk::open_below(const std::string& name, Opened& directory) const {
  int fd = levels_[std::min(levels_.size(), open_levels) - 1].fd.get();
  for (size_t i = open_levels; i < levels_.size(); ++i) {
    if (const Errc status = tree_.open_child(fd, levels_[i].name.c_str(), directory);
        failed(status)) {
      return status;
    }
    fd = directory.fd.get();
  }
  return tree_.open_child(fd, name.c_str(), directory);
}

void Walk::read(Opened directory) {
  Level& level = levels_.back();
  ++level.readings;
  Fd fd = reopen(directory.fd.get(), O_RDONLY | O_DIRECTORY);
  if (!fd) {
    note(from_errno(errno));
    return;
  }
  DirectoryReader reader(fd.get(), 32 << 10);
  while (const dirent64* listed = reader.next()) {
    Entry entry{listed->d_name, listed->d_ino};
    if (entry.first == "." || entry.first == "..") {
      continue;
    }
    bool is_directory = listed->d_type == DT_DIR;
    if (listed->d_type == DT_UNKNOWN || !tree_.ids().shows_number(*listed)) {
      Opened child;
      if (const Errc status = tree_.open_child(fd.get(), listed->d_name, child); failed(status)) {
        note(status);
        continue;
      }
      entry.second = child.stat.stx_ino;
      is_directory = S_ISDIR(child.stat.stx_mode);
    }
    if (!visitor_(levels_, fd.get(), entry)) {
      end_ = End::stopped;
      return;
    }
    if (is_directory) {
      if (const auto [place, is_new] = level.subdirectories.insert(std::move(entry)); is_new) {
        level.unvisited.push_back(&*place);
      }
    }
  }
  note(reader.status());
  // The walk misses a file only if it leaves a directory before the directory is read, which
  // changes the directory's ctime.
  note(stat_of(fd.get(), directory.stat));
  if (!is_before(directory.stat.stx_ctime, started_)) {
    end_ = std::max(end_, End::disturbed);
  }
  if (levels_.size() <= open_levels) {
    level.fd = std::move(fd);
  }
}

void Walk::note(Errc status) {
  if (status == Errc::not_found || status == Errc::not_directory || status == Errc::stale) {
    end_ = std::max(end_, End::disturbed);
  } else if (failed(status) && status != Errc::access_denied && status != Errc::not_permitted &&
             status != Errc::cross_device) {
    end_ = std::max(end_, End::failed);
  }
}

}  // namespace rdmarpc::fs::posix
