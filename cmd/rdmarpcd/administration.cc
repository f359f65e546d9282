#include "cmd/rdmarpcd/administration.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/address.h"
#include "base/log.h"
#include "cmd/common/shared_settings.h"
#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/forwarding.h"
#include "cmd/rdmarpcd/reach.h"
#include "svc/inspection/inspector.h"

namespace rdmarpc::cmd {
namespace {

/// How long a reload waits for the disks of the exports that it has.
constexpr std::chrono::seconds disk_patience{2};

/// While it lives, new connections wait unserved.
class ConnectionHold {
 public:
  explicit ConnectionHold(Server& server) : inspector_(server) {
    inspector_.hold_new_connections(true);
  }
  ~ConnectionHold() { inspector_.hold_new_connections(false); }
  ConnectionHold(const ConnectionHold&) = delete;
  ConnectionHold& operator=(const ConnectionHold&) = delete;

 private:
  svc::Inspector inspector_;
};

Values with_entry(Values values, const std::string& key, std::vector<std::string> words) {
  values[key].uses.push_back({std::move(words), from_operator});
  values[key].origin = from_operator;
  return values;
}

Values without_entry(Values values, const std::string& key, size_t place) {
  std::vector<Value::Use>& uses = values[key].uses;
  uses.erase(uses.begin() + static_cast<ptrdiff_t>(place));
  values[key].origin = from_operator;
  return values;
}

bool has_network(std::span<const Network> networks, const Network& network) {
  return std::ranges::any_of(networks, std::bind_front(is_same_network, network));
}

Values without_network(Values values, const std::string& key, const Network& network) {
  std::erase_if(values[key].uses, [&](const Value::Use& use) {
    return is_same_network(Network::parse(use.words[0]), network);
  });
  values[key].origin = from_operator;
  return values;
}

void warn_of_overlaps(const Config& config) {
  for (const Network& allowed : config.server_options().allow) {
    for (const Network& revoked : config.revoked) {
      if (covers(allowed, revoked) || covers(revoked, allowed)) {
        log(LogLevel::warning, "{} is revoked, but the entry {} still admits clients from there",
            revoked.to_string(), allowed.to_string());
      }
    }
  }
}

mgmt::ConfigEntry entry_for(const Setting& row, const Values& values) {
  std::string text = row.print();
  if (row.placeholder.empty()) {
    text = text == "on" ? "true" : "false";
  }
  const auto given = values.find(row.name);
  return {row.name, text, given == values.end() ? from_default : given->second.origin, row.live};
}

/// A switch is written as in the file.
std::string switch_word(const std::string& word) {
  if (word != "true" && word != "false") {
    throw InvalidArgument(fmt::format("'{}' is unknown; write true or false", escaped(word)));
  }
  return word == "true" ? "on" : "off";
}

}  // namespace

DaemonController::DaemonController(Server& server, nfs3::Service& nfs,
                                   const gateway::Gateway& forwarder, Sources sources,
                                   Values values)
    : Controller(server),
      nfs_(nfs),
      forwarder_(forwarder),
      sources_(std::move(sources)),
      listeners_(server) {
  apply(plan_for(std::move(values)));
}

void DaemonController::stop() {
  stopping_ = true;
  const std::unique_lock turn(turn_, std::chrono::seconds(2));
}

std::unique_lock<std::timed_mutex> DaemonController::take_turn_to_read() {
  std::unique_lock turn(turn_, std::chrono::seconds(5));
  if (!turn) {
    throw Error("an earlier change has not ended; check the exported file systems, and try again");
  }
  return turn;
}

std::unique_lock<std::timed_mutex> DaemonController::take_turn() {
  auto turn = take_turn_to_read();
  if (stopping_) {
    throw Error("the server is stopping; make the change once it has started again");
  }
  return turn;
}

DaemonController::Plan DaemonController::plan_for(Values next,
                                                  const std::vector<std::string>& reopen) {
  const Config config = Keys(next).config();
  if (forwarder_.takes_nfs3()) {
    check_export_defaults(config);
    if (!config.exports.empty()) {
      throw Error(
          "NFSv3 is forwarded, and an export would take it from the clients that have mounted; "
          "restart with the export");
    }
  }
  return {std::move(next), nfs_.prepare_exports(config.export_options(geteuid() == 0), reopen)};
}

void DaemonController::change(const std::function<Plan(const Values&)>& plan) {
  // One that has hung must not wake up and undo what was done meanwhile.
  const auto deadline = std::chrono::steady_clock::now() + 4 * disk_patience;
  while (std::chrono::steady_clock::now() < deadline) {
    auto first_turn = take_turn();
    const Values current = values_;
    const uint64_t seen = changes_;
    first_turn.unlock();
    const Plan ready = plan(current);
    const auto turn = take_turn();
    if (changes_ == seen) {
      apply(ready);
      return;
    }
  }
  throw Error("other changes came first; check the exported file systems, and try again");
}

void DaemonController::apply(const Plan& plan) {
  const Config config = Keys(plan.values).config();
  // A client of a new listener must meet the new rules with its first call, or it might give up on
  // its handles. If the change fails, that client must not be served at all.
  std::optional<ConnectionHold> hold;
  if (config.listen != Keys(values_).config().listen) {
    check_not_own_upstream(forwarder_, config.listen);
    hold.emplace(server());
    listeners_.change_to(config.listen, config.listener);
  }
  plan.commit_exports();
  forwarder_.set_allowed(config.allow);
  server().set_allowed(config.server_options().allow);
  hold.reset();
  set_log_level(config.log_level);
  record(plan.values, plan.register_again);
}

void DaemonController::record(Values next, bool register_again) {
  values_ = std::move(next);
  ++changes_;
  const Config config = Keys(values_).config();
  const std::vector<Url> urls =
      config.rpcbind && !config.exports.empty() ? listeners_.urls() : std::vector<Url>();
  if (std::exchange(registered_, urls) == urls && !register_again) {
    return;
  }
  if (urls.empty()) {
    registration_.reset();
  } else if (registration_) {
    registration_->update(urls);
  } else {
    const std::vector<svc::RpcbindRegistration::ProgramVersion> programs{
        {nfs3::nfs_program, nfs3::nfs_version}, {nfs3::mount_program, nfs3::mount_version}};
    registration_.emplace(programs, urls);
  }
}

std::vector<Url> DaemonController::listeners() {
  const auto turn = take_turn_to_read();
  return listeners_.urls();
}

Url DaemonController::add_listener(const std::string& url, const ListenOptions& options) {
  const auto turn = take_turn();
  check_not_own_upstream(forwarder_, {Url::parse(url)});
  Url real = listeners_.add(url, options);
  record(with_entry(values_, "listen", {real.to_string()}));
  return real;
}

void DaemonController::remove_listener(const std::string& url) {
  const auto turn = take_turn();
  const Url asked = listeners_.remove(url);
  const std::vector<Url> urls = Keys(values_).config().listen;
  record(without_entry(values_, "listen", std::ranges::find(urls, asked) - urls.begin()));
}

void DaemonController::drain() {
  const auto turn = take_turn();
  Controller::drain();
  listeners_.forget();
  Values next = values_;
  next["listen"] = {{}, from_operator};
  record(std::move(next));
}

void DaemonController::allow(const Network& network) {
  const auto turn = take_turn();
  if (!has_network(Keys(values_).config().allow, network)) {
    Values next = without_network(values_, revoked_key, network);
    next = without_network(std::move(next), "allow", network);
    apply(plan_for(with_default_listeners(with_entry(next, "allow", {network.to_string()}))));
  }
}

void DaemonController::disallow(const Network& network) {
  const auto turn = take_turn();
  const Config config = Keys(values_).config();
  if (!has_network(config.allow, network)) {
    for (const Config::Export& entry : config.exports) {
      if (has_network(config.unrevoked(entry.networks()), network)) {
        throw Error(fmt::format(
            "the export {} admits {}; take it out of that export's options in the file, and reload",
            escaped(entry.directory), network.to_string()));
      }
    }
    refuse_unlisted(network);
  }
  Values next = without_network(values_, "allow", network);
  apply(plan_for(with_entry(std::move(next), revoked_key, {network.to_string()})));
  warn_of_overlaps(Keys(values_).config());
}

void DaemonController::change_log_level(LogLevel level) {
  const Setting row = log_level_setting(level);
  set_config(row.name, {row.print()});
}

std::vector<mgmt::ExportEntry> DaemonController::exports() {
  std::vector<mgmt::ExportEntry> entries;
  for (const nfs3::ExportOptions& options : nfs_.exports()) {
    entries.push_back({options.path, print_export_options(options)});
  }
  return entries;
}

mgmt::ExportEntry DaemonController::add_export(const mgmt::ExportEntry& entry) {
  const std::string path = nfs3::export_path(entry.path);
  mgmt::ExportEntry added;
  change([&](const Values& current) {
    Values next = with_default_listeners(with_entry(current, "export", {path, entry.options}));
    const Config config = Keys(next).config();
    for (const Network& network : config.exports.back().networks()) {
      if (has_network(config.revoked, network)) {
        throw Error(
            fmt::format("{0} is revoked; 'rdmarpcctl allow add {0}' puts it back on the allow list",
                        network.to_string()));
      }
    }
    Plan plan = plan_for(std::move(next));
    added = {path, print_export_options(config.export_options(geteuid() == 0).back())};
    return plan;
  });
  return added;
}

void DaemonController::remove_export(const std::string& path) {
  Plan plan;  // It gets the export, and so goes after the turn.
  const auto turn = take_turn();
  const std::vector<nfs3::ExportOptions> served = nfs_.exports();
  const auto found = std::ranges::find(served, nfs3::export_path(path), &nfs3::ExportOptions::path);
  if (found == served.end()) {
    throw Error(fmt::format("{} is not exported; see 'rdmarpcctl exports'", escaped(path)));
  }
  plan = plan_for(without_entry(values_, "export", found - served.begin()));
  apply(plan);
}

std::vector<mgmt::UpstreamEntry> DaemonController::upstreams() {
  std::vector<mgmt::UpstreamEntry> entries;
  for (const gateway::UpstreamReport& report : forwarder_.upstreams()) {
    const gateway::Traffic& traffic = report.traffic;
    std::vector<std::string> routes(report.routes.size());
    std::ranges::transform(report.routes, routes.begin(), calls_of);
    entries.push_back({.url = report.url.to_string(),
                       .routes = std::move(routes),
                       .state = std::string(report.state),
                       .last_error = report.last_error,
                       .last_error_age = report.last_error_age,
                       .connections = traffic.connections,
                       .pending_calls = traffic.pending_calls,
                       .calls = traffic.calls,
                       .callbacks = traffic.callbacks,
                       .callback_replies = traffic.callback_replies,
                       .failures = traffic.failures,
                       .latency = traffic.latency});
  }
  return entries;
}

std::vector<mgmt::ConfigEntry> DaemonController::config() {
  const auto turn = take_turn_to_read();
  const Keys keys(values_);
  std::vector<mgmt::ConfigEntry> entries;
  for (const Setting& row : keys.all()) {
    entries.push_back(entry_for(row, values_));
    if (std::vector<Network> revoked = keys.config().revoked;
        row.name == "allow" && !revoked.empty()) {
      entries.push_back(entry_for(repeatable(revoked_key, revoked, Parsed{"CIDR"}, ""), values_));
    }
  }
  return entries;
}

mgmt::ConfigEntry DaemonController::set_config(const std::string& key,
                                               const std::vector<std::string>& words) {
  const Keys keys;
  const Setting& row = keys.at(key);
  if (!row.live) {
    throw Error(fmt::format(
        "{} needs a restart; change it in the file or on the command line, and restart", key));
  }
  if (!row.fields.empty()) {
    throw InvalidArgument(fmt::format(
        "{0} is a list of tables; use 'rdmarpcctl {0}s', or change the file and reload", key));
  }
  if (!row.repeatable && words.size() != 1) {
    throw InvalidArgument(fmt::format("{} is not a list; give it one value", key));
  }
  Value value{{}, from_operator};
  for (const std::string& word : words) {
    value.uses.push_back({{row.placeholder.empty() ? switch_word(word) : word}, from_operator});
  }
  const auto turn = take_turn();
  Values next = values_;
  next[key] = std::move(value);
  if (key == "allow") {
    for (const std::string& word : words) {
      next = without_network(std::move(next), revoked_key, Network::parse(word));
    }
    next = with_default_listeners(std::move(next));
  }
  apply(plan_for(std::move(next)));
  return entry_for(Keys(values_).at(key), values_);
}

mgmt::ReloadOutcome DaemonController::reload() {
  // A pipe would now be empty, which would end every export.
  if (std::error_code error; std::filesystem::is_other(sources_.file, error)) {
    throw Error(fmt::format("{} cannot be read again; start with a regular file as --config",
                            escaped(sources_.file)));
  }
  const std::vector<std::string> replaced = nfs_.replaced_exports(disk_patience);
  mgmt::ReloadOutcome outcome;
  Config reloaded;
  std::vector<std::string> undone;
  change([&](const Values& current) {
    Values next = sources_.read();
    std::vector<std::string> served;
    for (const nfs3::ExportOptions& options : nfs_.exports()) {
      served.push_back(options.path);
    }
    check(next, served);
    check_reach(Keys(next).config());
    if (const auto revoked = current.find(revoked_key); revoked != current.end()) {
      next.insert(*revoked);
    }
    const Keys before(current);
    const Keys after(next);
    outcome = {};
    undone.clear();
    for (const Setting& row : after.all()) {
      if (row.print() == before.at(row.name).print() &&
          (row.name != "export" || replaced.empty())) {
        continue;
      }
      if (entry_for(row, current).origin == from_operator) {
        undone.push_back(row.name);
      }
      (row.live ? outcome.changed : outcome.need_restart).push_back(row.name);
      if (!row.live) {
        next.erase(row.name);
        if (const auto kept = current.find(row.name); kept != current.end()) {
          next.insert(*kept);
        }
      }
    }
    Plan plan = plan_for(std::move(next), replaced);
    reloaded = after.config();
    plan.register_again = true;
    return plan;
  });
  for (const std::string& key : outcome.need_restart) {
    log(LogLevel::warning, "the new value of {} needs a restart", key);
  }
  for (const std::string& key : undone) {
    log(LogLevel::warning, "the reload has replaced the value that rdmarpcctl gave to {}", key);
  }
  for (const Network& network : reloaded.revoked) {
    log(LogLevel::info, "{0} stays revoked; 'rdmarpcctl allow add {0}' undoes that",
        network.to_string());
  }
  warn_of_overlaps(reloaded);
  return outcome;
}

}  // namespace rdmarpc::cmd
