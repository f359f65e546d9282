#include "cmd/rdmarpcd/config/sources.h"

#include <fmt/format.h>

#include "cmd/rdmarpcd/config/file.h"
#include "cmd/rdmarpcd/config/keys.h"
#include "cmd/rdmarpcd/config/reach.h"
#include "cmd/rdmarpcd/exports/table_files.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

Setting flag_for(const Key& key, Config& flags) {
  Setting flag = static_cast<const Setting&>(key);
  flag.parse = [key, &flags](Words words) {
    const Origin origin{Origin::Kind::command_line};
    const std::string& name = key.alias_of.empty() ? key.name : key.alias_of;
    if (key.is_switch() && flags.origins.contains(name) && key.print() != words[0]) {
      throw InvalidArgument(fmt::format("--{0} and --no-{0} are both given; leave one out", name));
    }
    parse_words(key, words, origin);
    flags.origins[name] = origin;
  };
  return flag;
}

/// The command line offers --NAME for a switch that prints "off", and --no-NAME for the others.
Setting opposite_of(Setting flag) {
  flag.print = [on = flag.print() == "on"] { return std::string(on ? "off" : "on"); };
  return flag;
}

}  // namespace

std::vector<SettingGroup> Sources::flag_settings() {
  std::vector<SettingGroup> groups;
  // Each switch also has its opposite form, to override the file. --help omits a group with no
  // title.
  SettingGroup opposites;
  for (const KeyGroup& group : flags.key_groups()) {
    groups.push_back({group.title, {}});
    for (const Key& key : group.keys) {
      groups.back().settings.push_back(flag_for(key, flags));
      if (key.is_switch()) {
        opposites.settings.push_back(opposite_of(flag_for(key, flags)));
      }
    }
  }
  groups.push_back(std::move(opposites));
  return groups;
}

Config Sources::read() const {
  Config config = file.empty() ? Config() : read_config_file(file);
  Config given = flags;
  const Keys keys(config);
  const Keys given_keys(given);
  for (const auto& [name, origin] : flags.origins) {
    keys.take(name, given_keys);
  }
  for (Entry<fs::ExportOptions>& entry : read_exports_files(values_of(config.exports_files))) {
    config.origins.try_emplace("export", entry.origin);
    config.exports.push_back({Export::stated(std::move(entry.value)), entry.origin});
  }
  // A list's default comes last, because entries that are given replace it and do not add to it.
  if (config.origin_of("allow").is_default()) {
    for (const Network& network : Network::loopback()) {
      config.allow.push_back({network});
    }
  }
  place_default_listeners(config);
  return config;
}

}  // namespace rdmarpc::cmd
