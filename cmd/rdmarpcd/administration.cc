#include "cmd/rdmarpcd/administration.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/log.h"
#include "cmd/common/shared_settings.h"
#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/forwarding.h"

namespace rdmarpc::cmd {
namespace {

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
  apply(std::move(values));
}

std::unique_lock<std::timed_mutex> DaemonController::take_turn() {
  std::unique_lock turn(turn_, std::chrono::seconds(5));
  if (!turn) {
    throw Error("an earlier change has not ended; check the exported file systems, and try again");
  }
  return turn;
}

void DaemonController::apply(Values next) {
  const Config config = Keys(next).config();
  if (forwarder_.takes_nfs3()) {
    check_export_defaults(config);
    if (!config.exports.empty()) {
      throw Error(
          "NFSv3 is forwarded, and an export would take it from the clients that have mounted; "
          "restart with the export");
    }
  }
  if (config.listen != Keys(values_).config().listen) {
    check_not_own_upstream(forwarder_, config.listen);
  }
  const auto commit_exports = nfs_.prepare_exports(config.export_options(geteuid() == 0));
  // A client that reconnects after a restart must find its export with its first call, or it gives
  // up on its handles. At the start there is nothing that a failure would have to keep.
  const bool starting = values_.empty();
  if (starting) {
    commit_exports();
  }
  if (config.listen != Keys(values_).config().listen) {
    listeners_.change_to(config.listen, config.listener);
  }
  if (!starting) {
    commit_exports();
  }
  forwarder_.set_allowed(config.allow);
  server().set_allowed(config.server_options().allow);
  set_log_level(config.log_level);
  values_ = std::move(next);
  update_rpcbind(config);
}

void DaemonController::note_listeners(Values next) {
  values_ = std::move(next);
  update_rpcbind(Keys(values_).config());
}

void DaemonController::update_rpcbind(const Config& config) {
  const std::vector<Url> urls =
      config.rpcbind && !config.exports.empty() ? listeners_.urls() : std::vector<Url>();
  if (std::exchange(registered_, urls) == urls) {
    return;
  }
  registration_.reset();
  if (!urls.empty()) {
    const std::vector<svc::RpcbindRegistration::ProgramVersion> programs{
        {nfs3::nfs_program, nfs3::nfs_version}, {nfs3::mount_program, nfs3::mount_version}};
    registration_.emplace(programs, urls);
  }
}

std::vector<Url> DaemonController::listeners() {
  const auto turn = take_turn();
  return listeners_.urls();
}

Url DaemonController::add_listener(const std::string& url, const ListenOptions& options) {
  const auto turn = take_turn();
  check_not_own_upstream(forwarder_, {Url::parse(url)});
  Url real = listeners_.add(url, options);
  note_listeners(with_entry(values_, "listen", {real.to_string()}));
  return real;
}

void DaemonController::remove_listener(const std::string& url) {
  const auto turn = take_turn();
  const Url asked = listeners_.remove(url);
  const std::vector<Url> urls = Keys(values_).config().listen;
  note_listeners(without_entry(values_, "listen", std::ranges::find(urls, asked) - urls.begin()));
}

void DaemonController::drain() {
  const auto turn = take_turn();
  Controller::drain();
  listeners_.forget();
  Values next = values_;
  next["listen"] = {{}, from_operator};
  note_listeners(std::move(next));
}

void DaemonController::allow(const Network& network) {
  const auto turn = take_turn();
  if (std::ranges::count(Keys(values_).config().allow, network) == 0) {
    apply(with_entry(values_, "allow", {network.to_string()}));
  }
}

void DaemonController::disallow(const Network& network) {
  const auto turn = take_turn();
  Config config = Keys(values_).config();
  for (const Config::Export& entry : config.exports) {
    if (std::ranges::count(entry.networks(), network) != 0) {
      throw Error(fmt::format("the export {} admits {}; remove that export first",
                              escaped(entry.directory), network.to_string()));
    }
  }
  remove_network(network, config.allow);
  Values next = values_;
  std::erase_if(next["allow"].uses,
                [&](const Value::Use& use) { return Network::parse(use.words[0]) == network; });
  next["allow"].origin = from_operator;
  apply(std::move(next));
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
  const auto turn = take_turn();
  apply(with_entry(values_, "export", {nfs3::export_path(entry.path), entry.options}));
  return exports().back();
}

void DaemonController::remove_export(const std::string& path) {
  const auto turn = take_turn();
  const std::vector<nfs3::ExportOptions> served = nfs_.exports();
  const auto found = std::ranges::find(served, nfs3::export_path(path), &nfs3::ExportOptions::path);
  if (found == served.end()) {
    throw Error(fmt::format("{} is not exported; see 'rdmarpcctl exports'", escaped(path)));
  }
  apply(without_entry(values_, "export", found - served.begin()));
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
  const auto turn = take_turn();
  const Keys keys(values_);
  std::vector<mgmt::ConfigEntry> entries;
  for (const Setting& row : keys.all()) {
    entries.push_back(entry_for(row, values_));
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
  apply(std::move(next));
  return entry_for(Keys(values_).at(key), values_);
}

mgmt::ReloadOutcome DaemonController::reload() {
  const auto turn = take_turn();
  // A pipe would now be empty, which would end every export.
  if (std::error_code error; std::filesystem::is_other(sources_.file, error)) {
    throw Error(fmt::format("{} cannot be read again; start with a regular file as --config",
                            escaped(sources_.file)));
  }
  Values next = sources_.read();
  check(next);
  const Keys before(values_);
  const Keys after(next);
  mgmt::ReloadOutcome outcome;
  for (const Setting& row : after.all()) {
    if (row.print() == before.at(row.name).print()) {
      continue;
    }
    (row.live ? outcome.changed : outcome.need_restart).push_back(row.name);
    if (!row.live) {
      next.erase(row.name);
      if (const auto kept = values_.find(row.name); kept != values_.end()) {
        next.insert(*kept);
      }
    }
  }
  apply(std::move(next));
  for (const std::string& key : outcome.need_restart) {
    log(LogLevel::warning, "the new value of {} needs a restart", key);
  }
  return outcome;
}

}  // namespace rdmarpc::cmd
