#include "cmd/rdmarpcd/config/keys.h"

#include <algorithm>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {

Keys::Keys(Config& config) : config_(config) {
  for (KeyGroup& group : config.key_groups()) {
    for (Key& key : group.keys) {
      if (key.alias_of.empty()) {
        keys_.push_back(std::move(key));
      }
    }
  }
}

const Key* Keys::find(std::string_view name) const {
  const auto found = std::ranges::find(keys_, name, &Key::name);
  return found == keys_.end() ? nullptr : &*found;
}

const Key& Keys::at(std::string_view name) const {
  if (const Key* const key = find(name)) {
    return *key;
  }
  std::vector<std::string_view> names(keys_.size());
  std::ranges::transform(keys_, names.begin(), &Key::name);
  std::string hint;
  if (const Key* const key = name.starts_with("no-") ? find(name.substr(3)) : nullptr;
      key != nullptr && key->is_switch()) {
    hint = fmt::format("to turn it off set {} to false, and ", key->name);
  } else if (const std::optional<std::string_view> meant = nearest(name, names)) {
    hint = fmt::format("the nearest is '{}', and ", *meant);
  }
  throw InvalidArgument(
      fmt::format("unknown key '{}'; {}rdmarpcd.toml(5) has all", escaped(name), hint));
}

void Keys::take(const std::string& name, const Keys& other) const {
  at(name).variable.assign(other.at(name).variable);
  config_.origins[name] = other.config_.origin_of(name);
}

void parse_words(const Key& key, Words words, const Origin& origin) {
  key.parse(words);
  if (key.repeatable) {
    key.list.origin(key.list.size() - 1) = origin;
  }
}

}  // namespace rdmarpc::cmd
