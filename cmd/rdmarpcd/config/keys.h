#pragma once

#include <string_view>
#include <vector>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// Accesses the values of a Config by their names, as the file, the flags and rdmarpcctl do, and
/// keeps their origins in step. The Config must outlive it.
class Keys {
 public:
  explicit Keys(Config& config);

  /// Returns the keys in the order of `rdmarpcctl config`, without the aliases.
  const std::vector<Key>& all() const { return keys_; }
  /// Returns null if there is no such key.
  const Key* find(std::string_view name) const;
  /// Throws InvalidArgument, with a hint, if there is no such key.
  const Key& at(std::string_view name) const;

  /// Replaces a value and its origin by those in `other`. A list is replaced as a whole.
  void take(const std::string& name, const Keys& other) const;

 private:
  Config& config_;
  std::vector<Key> keys_;
};

/// Sets the key's value, or adds an entry to its list and notes the entry's origin. Throws
/// InvalidArgument.
void parse_words(const Key& key, Words words, const Origin& origin);

}  // namespace rdmarpc::cmd
