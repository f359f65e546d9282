#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "fs/posix/tree/tree.h"

namespace rdmarpc::fs::posix {

/// One pass over every name in a tree, with a bounded number of descriptors at any depth.
class Walk {
 public:
  /// The levels whose directories stay open. Deeper ones are opened again by name.
  static constexpr size_t open_levels = 16;

  /// A name, and its file's number.
  using Entry = std::pair<std::string, uint64_t>;

  /// A directory on the way from the root to the current one.
  struct Level {
    uint64_t inode;
    std::string name;
    Fd fd{};
    std::set<Entry> subdirectories{};
    std::vector<const Entry*> unvisited{};
    /// Whether a subdirectory was no longer as listed, so that it may have another name here.
    bool outdated = false;
    unsigned readings = 0;
  };

  enum class End {
    whole,      ///< It saw every name that this process can reach.
    disturbed,  ///< The tree changed meanwhile, so the walk may have missed a renamed file.
    failed,     ///< Part of the tree could not be read.
    stopped,
  };

  /// Sees one entry of `directory`, which is the last of `levels`. Returns false to stop.
  using Visitor =
      std::function<bool(const std::vector<Level>& levels, int directory, const Entry& entry)>;

  static End run(const Tree& tree, const Visitor& visitor);

 private:
  Walk(const Tree& tree, const Visitor& visitor) : tree_(tree), visitor_(visitor) {}

  void step();
  /// Visits the entries of the last level.
  void read(Opened directory);
  /// Opens an entry of the last level.
  Errc open_below(const std::string& name, Opened& directory) const;
  void note(Errc status);

  const Tree& tree_;
  const Visitor& visitor_;
  const int64_t started_ = file_clock();
  std::vector<Level> levels_;
  End end_ = End::whole;
};

}  // namespace rdmarpc::fs::posix
