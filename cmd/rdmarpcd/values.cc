#include "cmd/rdmarpcd/values.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "cmd/rdmarpcd/config_file.h"
#include "cmd/rdmarpcd/forwarding.h"
#include "rdmarpc/error.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

/// Those of lists, which a given entry replaces and does not add to.
Values default_values() {
  Value listen{{{{"rdma+tcp://127.0.0.1"}, from_default}, {{"tcp://127.0.0.1"}, from_default}},
               from_default};
  Value allow{{}, from_default};
  for (const Network& network : Network::loopback()) {
    allow.uses.push_back({{network.to_string()}, from_default});
  }
  return {{"listen", std::move(listen)}, {"allow", std::move(allow)}};
}

void check_listeners(const Config& config) {
  for (const Url& url : config.listen) {
    if (url.path.size() > 1) {
      throw InvalidArgument(fmt::format(
          "the listener '{}' has a path; give directories to --export", escaped(url.to_string())));
    }
    svc::resolve(url.to_string());
  }
}

void check_limits(const Config& config) {
  config.admin.validate();
  config.server_options().validate();
  nfs3::check(config.service_options(), {});
}

void check_exports(const Config& config) {
  nfs3::check(config.service_options(), config.export_options(geteuid() == 0));
}

void check_routes(const Config& config) {
  check_not_own_upstream(gateway::Gateway(config.gateway_options()), config.listen);
}

using Check = void (*)(const Config&);

std::string complaint(Check test, const Values& values) {
  try {
    test(Keys(values).config());
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// The library's checks see a whole Config, so the line at fault is found by leaving out one at a
/// time, until the complaint goes or changes. Only `suspect` is tried, unless that is empty.
std::string with_culprit(const std::string& message, Check test, const Values& values,
                         std::string_view suspect) {
  std::string found = message;
  for (const auto& [key, value] : values) {
    if (value.origin == from_flags || value.origin == from_default ||
        (!suspect.empty() && key != suspect)) {
      continue;
    }
    for (size_t index = value.uses.size(); index-- > 0;) {
      Values rest = values;
      rest[key].uses.erase(rest[key].uses.begin() + static_cast<ptrdiff_t>(index));
      const std::string other = complaint(test, rest);
      if (other.empty() || (other != message && found == message)) {
        found = fmt::format("{}: {}: {}", escaped(value.uses[index].origin), key, message);
      }
      if (other.empty()) {
        return found;
      }
    }
  }
  return found;
}

void run_check(Check test, const Values& values, std::string_view suspect) {
  try {
    test(Keys(values).config());
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(with_culprit(error.what(), test, values, suspect));
  } catch (const Error& error) {
    throw Error(with_culprit(error.what(), test, values, suspect));
  }
}

}  // namespace

Keys::Keys(const Values& values) {
  for (SettingGroup& group : settings_of(config_)) {
    for (Setting& row : group.settings) {
      if (row.alias_of.empty()) {
        settings_.push_back(std::move(row));
      }
    }
  }
  for (const auto& [key, value] : values) {
    for (const Value::Use& use : value.uses) {
      at(key).parse(use.words);
      config_.allow_has_default |= key == "allow" && use.origin == from_default;
    }
  }
}

const Setting* Keys::find(std::string_view key) const {
  const auto found = std::ranges::find(settings_, key, &Setting::name);
  return found == settings_.end() ? nullptr : &*found;
}

const Setting& Keys::at(std::string_view key) const {
  if (const Setting* const row = find(key)) {
    return *row;
  }
  std::vector<std::string_view> names(settings_.size());
  std::ranges::transform(settings_, names.begin(), &Setting::name);
  throw InvalidArgument(
      fmt::format("unknown key '{}'; the nearest is '{}', and rdmarpcd.toml(5) has all",
                  escaped(key), nearest(key, names)));
}

std::vector<SettingGroup> Sources::flag_settings() {
  const auto trial = std::make_shared<Config>();
  std::vector<SettingGroup> groups = settings_of(*trial);
  for (SettingGroup& group : groups) {
    for (Setting& row : group.settings) {
      row.parse = [this, trial, plain = row](Words words) {
        plain.parse(words);
        Value& value = flags[plain.alias_of.empty() ? plain.name : plain.alias_of];
        if (!plain.repeatable) {
          value.uses.clear();
        }
        value.uses.push_back({{words.begin(), words.end()}, from_flags});
        value.origin = from_flags;
      };
    }
  }
  return groups;
}

Values Sources::read() const {
  // merge() keeps what is there.
  Values values = flags;
  if (!file.empty()) {
    values.merge(read_config_file(file));
  }
  values.merge(default_values());
  return values;
}

void check(const Values& values) {
  run_check(check_listeners, values, "listen");
  run_check(check_limits, values, {});
  run_check(check_exports, values, "export");
  run_check(check_routes, values, values.contains("route") ? "" : "forward");
  run_check(check_export_defaults, values,
            values.contains("read-only") ? "read-only" : "root-squash");
}

}  // namespace rdmarpc::cmd
