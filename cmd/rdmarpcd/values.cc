#include "cmd/rdmarpcd/values.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <latch>

#include "base/address.h"
#include "base/log.h"
#include "base/thread.h"
#include "cmd/rdmarpcd/config_file.h"
#include "cmd/rdmarpcd/forwarding.h"
#include "cmd/rdmarpcd/reach.h"
#include "mgmt/admin_address.h"
#include "rdmarpc/error.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

/// Those of lists, which a given entry replaces and does not add to.
Values default_values() {
  Value allow{{}, from_default};
  for (const Network& network : Network::loopback()) {
    allow.uses.push_back({{network.to_string()}, from_default});
  }
  return {{"listen", {{}, from_default}}, {"allow", std::move(allow)}};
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

void check_ports(const Config& config) {
  std::vector<std::string> urls(config.listen.size());
  std::ranges::transform(config.listen, urls.begin(), &Url::to_string);
  for (const std::string& address : {config.admin.address, config.admin.metrics}) {
    if (!address.empty() && address != "off" && !mgmt::unix_path(address)) {
      urls.push_back("tcp://" + address);
    }
  }
  // A device has ports of its own. All else uses TCP's.
  std::vector<std::pair<bool, Address>> taken;
  for (const std::string& url : urls) {
    const svc::Resolved resolved = svc::resolve(url);
    const bool on_device = resolved.transport.scheme() == "rdma";
    const Address& address = resolved.addresses.front();
    for (size_t index = 0; index < taken.size() && address.port() != 0; ++index) {
      if (taken[index].first == on_device && share_a_port(taken[index].second, address)) {
        throw InvalidArgument(fmt::format("the port of {} is in use by {}; choose another port",
                                          escaped(url), escaped(urls[index])));
      }
    }
    taken.emplace_back(on_device, address);
  }
}

void check_admin_folder(const Config& config) {
  if (const std::optional<std::string> path = mgmt::unix_path(config.admin.address)) {
    const std::string folder = path->substr(0, path->rfind('/') + 1) + ".";
    if (eaccess(folder.c_str(), W_OK | X_OK) != 0) {
      const std::string cause = errno_text(errno);
      throw Error(fmt::format(
          "cannot create the admin socket {}: {}; choose a path in a folder that this user can "
          "write to",
          escaped(*path), cause));
    }
  }
}

/// Only trying tells, since a thread may be pinned outside the set that it inherits.
void check_cpus(const Config& config) {
  std::vector<unsigned> cpus = config.server.cpus;
  if (config.server.shards != 0 && config.server.shards < cpus.size()) {
    cpus.resize(config.server.shards);
  }
  for (const unsigned cpu : cpus) {
    std::latch tried(1);
    std::thread thread = start_thread("rpc-check", [&tried] { tried.wait(); });
    std::exception_ptr failure;
    try {
      pin_thread(thread, cpu);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    tried.count_down();
    thread.join();
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
}

void check_routes(const Config& config) {
  check_not_own_upstream(gateway::Gateway(config.gateway_options()), config.listen);
}

using Check = std::function<void(const Config&)>;

std::string complaint(const Check& test, const Values& values) {
  try {
    test(Keys(values).config());
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// The library's checks see a whole Config, so the line at fault is found by leaving out one at a
/// time, until the complaint goes or changes. Only `suspect` is tried, unless that is empty.
/// `with_later` leaves out the rest of a list too, whose entries may draw the same complaint.
std::string with_culprit(const std::string& message, const Check& test, const Values& values,
                         std::string_view suspect, bool with_later = false) {
  std::string found = message;
  for (const auto& [key, value] : values) {
    if (value.origin == from_flags || value.origin == from_default ||
        (!suspect.empty() && key != suspect)) {
      continue;
    }
    for (size_t index = value.uses.size(); index-- > 0;) {
      Values rest = values;
      std::vector<Value::Use>& uses = rest[key].uses;
      const auto first = uses.begin() + static_cast<ptrdiff_t>(index);
      uses.erase(first, with_later ? uses.end() : first + 1);
      const std::string other = complaint(test, rest);
      if (other.empty() || (other != message && found == message)) {
        found = fmt::format("{}: {}: {}", escaped(value.uses[index].origin), key, message);
      }
      if (other.empty()) {
        return found;
      }
    }
  }
  return found != message || with_later ? found
                                        : with_culprit(message, test, values, suspect, true);
}

void run_check(const Check& test, const Values& values, std::string_view suspect) {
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
    config_.listen_is_default |= key == "listen" && value.origin == from_default;
    for (const Value::Use& use : value.uses) {
      if (key == revoked_key) {
        config_.revoked.push_back(Network::parse(use.words[0]));
        continue;
      }
      at(key).parse(use.words);
      config_.allow_has_default |= key == "allow" && use.origin == from_default;
    }
  }
  config_.allow = config_.unrevoked(std::move(config_.allow));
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
  std::string hint;
  if (const Setting* const row = key.starts_with("no-") ? find(key.substr(3)) : nullptr;
      row != nullptr && row->placeholder.empty()) {
    hint = fmt::format("to turn it off set {} to false, and ", row->name);
  } else if (const std::optional<std::string_view> name = nearest(key, names)) {
    hint = fmt::format("the nearest is '{}', and ", *name);
  }
  throw InvalidArgument(
      fmt::format("unknown key '{}'; {}rdmarpcd.toml(5) has all", escaped(key), hint));
}

std::vector<SettingGroup> Sources::flag_settings() {
  const auto trial = std::make_shared<Config>();
  std::vector<SettingGroup> groups = settings_of(*trial);
  // Each switch has its other form too, to win over the file. Having no title, they are not listed.
  SettingGroup opposites;
  for (const SettingGroup& group : groups) {
    for (const Setting& row : group.settings) {
      if (row.placeholder.empty()) {
        opposites.settings.emplace_back(row).print = [on = row.print() == "on"] {
          return std::string(on ? "off" : "on");
        };
      }
    }
  }
  groups.push_back(std::move(opposites));
  for (SettingGroup& group : groups) {
    for (Setting& row : group.settings) {
      row.parse = [this, trial, plain = row](Words words) {
        plain.parse(words);
        Value& value = flags[plain.alias_of.empty() ? plain.name : plain.alias_of];
        if (plain.placeholder.empty() && !value.uses.empty() &&
            value.uses[0].words[0] != words[0]) {
          throw InvalidArgument(
              fmt::format("--{0} and --no-{0} are both given; leave one out", plain.name));
        }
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
  return with_default_listeners(std::move(values));
}

Values with_default_listeners(Values values) {
  if (Value& listen = values.at("listen"); listen.origin == from_default) {
    Config config = Keys(values).config();
    // One loopback address is enough, unless the other was asked for.
    if (config.allow_has_default) {
      std::erase(config.allow, Network::parse("::1"));
    }
    std::vector<Network> allowed = config.server_options().allow;
    if (allowed.empty()) {
      allowed = {Network::parse("127.0.0.1")};
    }
    listen.uses.clear();
    for (const Url& url : listeners_for(allowed)) {
      listen.uses.push_back({{url.to_string()}, from_default});
    }
  }
  return values;
}

void check(const Values& values, const std::vector<std::string>& served) {
  const auto check_exports = [&](const Config& config) {
    nfs3::check(config.service_options(), config.export_options(geteuid() == 0), served);
  };
  run_check(check_listeners, values, "listen");
  run_check(check_limits, values, {});
  run_check(check_ports, values, {});
  run_check(check_admin_folder, values, "admin");
  run_check(check_cpus, values, "cpus");
  run_check(check_exports, values, "export");
  run_check(check_routes, values, values.contains("route") ? "" : "forward");
  run_check(check_export_defaults, values,
            values.contains("read-only") ? "read-only" : "root-squash");
}

}  // namespace rdmarpc::cmd
