// The directories that lead from the root to the exports (RFC 8881 7.3). A tree never changes: a
// change to the exports makes a new one. It names exports by their ids, so it keeps none open.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "fs/exports/exports.h"

namespace rdmarpc::nfs4 {

struct PseudoDirectory {
  /// It is a hash of the path, so it is the same after a restart.
  uint64_t id = 0;
  const PseudoDirectory* parent = nullptr;
  std::string name;
  std::map<std::string, const PseudoDirectory*> children;
  /// The export that has this path, if there is one.
  std::optional<uint64_t> export_id;

  fs::Handle handle() const;
};

class PseudoTree {
 public:
  /// `exports` must outlive this.
  explicit PseudoTree(const fs::ExportTable& exports);

  /// The id of the pseudo directory that a handle names, or nothing if it is of another kind.
  static std::optional<uint64_t> id_in(const fs::Handle& handle);

  bool is_current() const { return generation_ == exports_.generation(); }
  const PseudoDirectory* find(uint64_t id) const;
  /// Returns null unless the path is an export's path or a prefix of such a path.
  const PseudoDirectory* find(const std::vector<std::string>& names) const;
  /// Whether any directory has this name, which is cheaper to check than a whole path.
  bool has_name(const std::string& name) const { return names_.contains(name); }
  /// Finds the pseudo directory of an export that has `directory` as its root and may admit the
  /// client. The match is by file id, not by path.
  const PseudoDirectory* export_at(uint64_t storage_domain, const fs::FileId& directory,
                                   const Address& client) const;
  fs::Attributes attributes_of(const PseudoDirectory& directory) const;

  /// As for the kernel's server, an export with fsid=0 is the root of the clients that it admits.
  const PseudoDirectory& root_for(const Address& client) const;
  /// Returns the export at `directory` if its rules admit the client, or still await a name
  /// look-up.
  std::shared_ptr<fs::Export> export_for(const PseudoDirectory& directory,
                                         const Address& client) const;
  /// A client sees only the directories that lead to such an export.
  bool is_visible(const PseudoDirectory& directory, const Address& client) const;

 private:
  const fs::ExportTable& exports_;
  const uint64_t generation_;
  fs::Time made_at_;
  std::unordered_map<uint64_t, PseudoDirectory> directories_;
  PseudoDirectory* root_ = nullptr;
  const PseudoDirectory* fsid_0_ = nullptr;
  std::unordered_set<std::string> names_;
  std::multimap<std::pair<uint64_t, fs::FileId>, const PseudoDirectory*> by_root_;
};

}  // namespace rdmarpc::nfs4
