// What the server must answer in the simulation, by the plainest rules that the RFC allows.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>

#include "programs/nfs4/protocol/locking.h"

namespace rdmarpc::nfs4::test {

/// The opens and locks of one file. An owner is both an open owner and a lock owner.
struct FileModel {
  static constexpr uint32_t locked_bytes = 6;
  enum class Hold { none, shared, exclusive };

  struct Open {
    uint32_t access = 0;
    uint32_t deny = 0;
    /// A sequence of 0 means that the owner has no such stateid.
    Stateid stateid{};
    Stateid lock_stateid{};
    std::array<Hold, locked_bytes> holds{};
  };

  Stat may_open(size_t owner, uint32_t access, uint32_t deny) const {
    for (const auto& [other, open] : opens) {
      if ((open.deny & access) != 0 || (other != owner && (open.access & deny) != 0)) {
        return Stat::share_denied;
      }
    }
    return Stat::ok;
  }

  Stat may_write_without_open() const {
    return failed(may_open(SIZE_MAX, share_write, 0)) ? Stat::locked : Stat::ok;
  }

  Stat may_lock(size_t owner, Hold wanted, uint32_t first, uint32_t count) const {
    for (const auto& [other, open] : opens) {
      for (uint32_t at = first; at < first + count && other != owner; ++at) {
        const Hold held = open.holds.at(at);
        if (held != Hold::none && (held == Hold::exclusive || wanted == Hold::exclusive)) {
          return Stat::denied;
        }
      }
    }
    return Stat::ok;
  }

  std::map<size_t, Open> opens;
  std::string content;
};

/// Each function changes the names as the operation of that name does.
struct DirectoryModel {
  Stat create(const std::string& name) {
    return names.insert(name).second ? Stat::ok : Stat::exist;
  }
  Stat remove(const std::string& name) { return names.erase(name) != 0 ? Stat::ok : Stat::noent; }
  Stat rename(const std::string& from, const std::string& to) {
    const Stat status = remove(from);
    if (!failed(status)) {
      names.insert(to);
    }
    return status;
  }

  std::set<std::string> names;
};

}  // namespace rdmarpc::nfs4::test
