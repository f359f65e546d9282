#include "cmd/rdmarpcd/control/daemon_controller.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/address.h"
#include "base/log.h"
#include "cmd/rdmarpcd/config/check.h"
#include "cmd/rdmarpcd/config/difference.h"
#include "cmd/rdmarpcd/config/keys.h"
#include "cmd/rdmarpcd/config/reach.h"
#include "cmd/rdmarpcd/control/upstreams.h"
#include "cmd/rdmarpcd/export_options.h"
#include "programs/nfs3/numbers.h"
#include "programs/nfs4/protocol/types.h"
#include "svc/inspection/inspector.h"

namespace rdmarpc::cmd {
namespace {

/// A reload waits this long for the disks of the current exports.
constexpr std::chrono::seconds disk_timeout{2};

/// While this object exists, new connections wait unserved.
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

/// Notes that an operator has set the key, and returns the origin for its new entries.
Origin set_by_operator(Config& config, const std::string& key) {
  return config.origins[key] = {Origin::Kind::rdmarpcctl};
}

void refuse_revoked(const Config& config, const Export& wanted) {
  for (const Network& network : networks_of(wanted.options)) {
    if (has_network(config.revoked, network)) {
      throw Error(
          fmt::format("{0} is revoked; 'rdmarpcctl allow add {0}' puts it back on the allow list",
                      network.to_string()));
    }
  }
}

/// This searches the served exports, since a path in the Config may no longer resolve to the path
/// under which its export is served.
size_t index_of_export(const std::vector<fs::ExportOptions>& served, const std::string& path) {
  const auto found = std::ranges::find(served, fs::export_path(path), &fs::ExportOptions::path);
  if (found == served.end()) {
    throw Error(fmt::format("{} is not exported; see 'rdmarpcctl exports'", escaped(path)));
  }
  return found - served.begin();
}

/// A pipe would be empty when read again, which would remove every export.
void check_readable_again(const std::string& file, std::string_view flag) {
  if (std::error_code error; std::filesystem::is_other(file, error)) {
    throw Error(fmt::format("{} cannot be read again; start with a regular file as {}",
                            escaped(file), flag));
  }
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

mgmt::ConfigEntry entry_for(const Key& key, const Config& config) {
  std::string text = key.print();
  if (key.is_switch()) {
    text = text == "on" ? "true" : "false";
  }
  return {key.name, text, config.origin_of(key.name).to_string(), key.live};
}

mgmt::ConfigEntry entry_for_revoked(std::vector<Network> revoked) {
  const Setting shown = repeatable("revoked", revoked, Parsed{"CIDR"}, "");
  return {shown.name, shown.print(), Origin{Origin::Kind::rdmarpcctl}.to_string(), false};
}

/// A switch is written as in the file.
std::string switch_word(const std::string& word) {
  if (word != "true" && word != "false") {
    throw InvalidArgument(fmt::format("'{}' is unknown; write true or false", escaped(word)));
  }
  return word == "true" ? "on" : "off";
}

/// Parses the words of `rdmarpcctl config set` into a Config that has only this key.
Config parse_live_key(const std::string& name, const std::vector<std::string>& words) {
  Config given;
  const Keys keys(given);
  const Key& key = keys.at(name);
  if (!key.live) {
    throw Error(fmt::format(
        "{} needs a restart; change it in the file or on the command line, and restart", name));
  }
  if (!key.fields.empty()) {
    throw InvalidArgument(fmt::format(
        "{0} is a list of tables; use 'rdmarpcctl {0}s', or change the file and reload", name));
  }
  if (name == "exports-file") {
    throw InvalidArgument("exports-file names files that a reload reads; change it in the file");
  }
  if (!key.repeatable && words.size() != 1) {
    throw InvalidArgument(fmt::format("{} is not a list; give it one value", name));
  }
  const Origin origin = set_by_operator(given, name);
  for (const std::string& written : words) {
    const std::string word = key.is_switch() ? switch_word(written) : written;
    parse_words(key, {&word, 1}, origin);
  }
  return given;
}

}  // namespace

DaemonController::DaemonController(Server& server, nfs::Service& nfs,
                                   const gateway::Gateway& forwarder, Sources sources,
                                   Config initial)
    : Controller(server),
      nfs_(nfs),
      forwarder_(forwarder),
      sources_(std::move(sources)),
      locks_(nfs, server, !forwarder.forwards(nfs4::nfs_program, nfs4::nfs_version)),
      version4_(nfs, server, forwarder.forwards(nfs4::nfs_program, nfs4::nfs_version)),
      listeners_(server) {
  apply(plan_for(std::move(initial)));
}

void DaemonController::stop() {
  stopping_ = true;
  const std::unique_lock lock(mutex_, std::chrono::seconds(2));
}

std::unique_lock<std::timed_mutex> DaemonController::lock_to_read() {
  std::unique_lock lock(mutex_, std::chrono::seconds(5));
  if (!lock) {
    throw Error("an earlier change has not ended; check the exported file systems, and try again");
  }
  return lock;
}

std::unique_lock<std::timed_mutex> DaemonController::lock_to_change() {
  auto lock = lock_to_read();
  refuse_if_stopping();
  return lock;
}

void DaemonController::refuse_if_stopping() const {
  if (stopping_) {
    throw Error("the server is stopping; make the change once it has started again");
  }
}

DaemonController::Plan DaemonController::plan_for(Config next,
                                                  const std::vector<std::string>& reopen) {
  if (forwarder_.takes_nfs3()) {
    check_export_defaults(next);
    if (!next.exports.empty()) {
      throw Error(
          "NFSv3 is forwarded, and an export would take it from the clients that have mounted; "
          "restart with the export");
    }
  }
  next.remember_allowed();
  auto commit_exports = nfs_.prepare_exports(next.export_options(geteuid() == 0), reopen);
  return {std::move(next), std::move(commit_exports)};
}

void DaemonController::change(const std::function<Plan(Config)>& plan) {
  // A change that has hung must not wake up and undo what was done meanwhile.
  const auto deadline = std::chrono::steady_clock::now() + 4 * disk_timeout;
  while (std::chrono::steady_clock::now() < deadline) {
    auto first_lock = lock_to_change();
    Config current = config_;
    const uint64_t seen = changes_;
    first_lock.unlock();
    const Plan ready = plan(std::move(current));
    const auto lock = lock_to_change();
    if (changes_ == seen) {
      apply(ready);
      return;
    }
  }
  throw Error("other changes came first; check the exported file systems, and try again");
}

void DaemonController::apply(const Plan& plan) {
  const Config& next = plan.config;
  locks_.prepare(next);
  version4_.prepare(next);
  // A client of a new listener must get the new rules from its first call, or it might discard its
  // handles. If the change fails, that client must not be served at all.
  std::optional<ConnectionHold> hold;
  if (next.listen != config_.listen) {
    const std::vector<Url> urls = values_of(next.listen);
    check_not_own_upstream(forwarder_, urls);
    hold.emplace(server());
    listeners_.change_to(urls, next.listener);
  }
  plan.commit_exports();
  forwarder_.set_allowed(values_of(next.allow));
  svc::Inspector(server()).set_access_list(next.access_list());
  hold.reset();
  set_log_level(next.log_level);
  record(next, plan.register_again);
}

void DaemonController::record(Config next, bool register_again) {
  config_ = std::move(next);
  ++changes_;
  // The lock manager checks who has registered NFS with rpcbind, so it is updated afterwards.
  register_listeners(register_again);
  locks_.update(config_, listeners_.urls());
}

void DaemonController::register_listeners(bool again) {
  const std::vector<Url> urls =
      config_.rpcbind && !config_.exports.empty() ? listeners_.urls() : std::vector<Url>();
  if (std::exchange(registered_, urls) == urls && !again) {
    return;
  }
  if (urls.empty()) {
    registration_.reset();
  } else if (registration_) {
    registration_->update(urls);
  } else {
    std::vector<svc::RpcbindRegistration::ProgramVersion> programs{
        {nfs3::nfs_program, nfs3::nfs_version},
        {nfs3::mount_program, nfs3::mount_version},
        {nfs3::acl_program, nfs3::acl_version}};
    if (!version4_.is_forwarded()) {
      programs.push_back({nfs4::nfs_program, nfs4::nfs_version});
    }
    registration_.emplace(programs, urls);
  }
}

std::vector<Url> DaemonController::listeners() {
  const auto lock = lock_to_read();
  return listeners_.urls();
}

Url DaemonController::add_listener(const std::string& url, const ListenOptions& options) {
  const auto lock = lock_to_change();
  check_not_own_upstream(forwarder_, {Url::parse(url)});
  Url real = listeners_.add(url, options);
  Config next = config_;
  next.listen.push_back({real, set_by_operator(next, "listen")});
  record(std::move(next));
  return real;
}

void DaemonController::remove_listener(const std::string& url) {
  const auto lock = lock_to_change();
  const Url asked = listeners_.remove(url);
  Config next = config_;
  // Several entries may have asked for port 0, and only one of their listeners has gone.
  next.listen.erase(std::ranges::find(next.listen, asked, &Entry<Url>::value));
  set_by_operator(next, "listen");
  record(std::move(next));
}

void DaemonController::drain() {
  const auto lock = lock_to_change();
  Controller::drain();
  listeners_.forget();
  Config next = config_;
  next.listen.clear();
  set_by_operator(next, "listen");
  record(std::move(next));
}

void DaemonController::allow(const Network& network) {
  const auto lock = lock_to_change();
  if (has_network(values_of(config_.allow), network)) {
    return;
  }
  Config next = config_;
  next.end_revocation(network);
  next.allow.push_back({network, set_by_operator(next, "allow")});
  place_default_listeners(next);
  apply(plan_for(std::move(next)));
}

void DaemonController::disallow(const Network& network) {
  const auto lock = lock_to_change();
  if (!has_network(values_of(config_.allow), network)) {
    for (const Entry<Export>& entry : config_.exports) {
      const fs::ExportOptions& options = entry.value.options;
      if (has_network(config_.unrevoked(networks_of(options)), network)) {
        throw Error(fmt::format(
            "the export {} admits {}; take it out of that export's options in the file and reload, "
            "or use 'rdmarpcctl exports change'",
            escaped(options.path), network.to_string()));
      }
    }
    if (is_among(network.address(), config_.server_options().allow)) {
      throw Error(fmt::format(
          "{0} is only part of an entry on the allow list; use 'rdmarpcctl config set deny {0}'",
          network.to_string()));
    }
    refuse_unlisted(network);
  }
  Config next = config_;
  next.revoke(network);
  set_by_operator(next, "allow");
  apply(plan_for(std::move(next)));
  warn_of_overlaps(config_);
}

void DaemonController::change_log_level(LogLevel level) {
  const auto lock = lock_to_change();
  Config next = config_;
  next.log_level = level;
  set_by_operator(next, "log-level");
  apply(plan_for(std::move(next)));
}

std::vector<mgmt::ExportEntry> DaemonController::exports() {
  std::vector<mgmt::ExportEntry> entries;
  for (const fs::ExportOptions& options : nfs_.exports()) {
    entries.push_back({options.path, print_export_options(options)});
  }
  return entries;
}

mgmt::ExportEntry DaemonController::add_export(const mgmt::ExportEntry& entry) {
  const std::string path = fs::export_path(entry.path);
  const Export wanted = Export::parse(path, entry.options);
  mgmt::ExportEntry added;
  change([&](Config next) {
    refuse_revoked(next, wanted);
    next.exports.push_back({wanted, set_by_operator(next, "export")});
    place_default_listeners(next);
    Plan plan = plan_for(std::move(next));
    added = {path, print_export_options(plan.config.export_options(geteuid() == 0).back())};
    return plan;
  });
  return added;
}

mgmt::ExportEntry DaemonController::change_export(const mgmt::ExportEntry& entry) {
  const auto lock = lock_to_change();
  const std::vector<fs::ExportOptions> served = nfs_.exports();
  const size_t index = index_of_export(served, entry.path);
  const fs::ExportOptions& earlier = served[index];
  const Export wanted = Export::parse(earlier.path, keep_storage_options(entry.options, earlier));
  if (const fs::ExportOptions& now = wanted.options;
      now.backend != earlier.backend || now.fsid != earlier.fsid ||
      now.mountpoint != earlier.mountpoint || now.force_index != earlier.force_index) {
    throw Error(
        "backend, fsid, mountpoint and force_index cannot change in place; remove the export and "
        "add it again");
  }
  Config next = config_;
  refuse_revoked(next, wanted);
  next.exports[index] = {wanted, set_by_operator(next, "export")};
  place_default_listeners(next);
  apply(plan_for(std::move(next)));
  return {earlier.path, print_export_options(nfs_.exports().at(index))};
}

void DaemonController::remove_export(const std::string& path) {
  // The plan ends up owning the export, whose disk may hang, so it is destroyed after the lock.
  Plan plan;
  const auto lock = lock_to_change();
  const size_t index = index_of_export(nfs_.exports(), path);
  Config next = config_;
  next.exports.erase(next.exports.begin() + static_cast<ptrdiff_t>(index));
  set_by_operator(next, "export");
  plan = plan_for(std::move(next));
  apply(plan);
}

std::vector<mgmt::UpstreamEntry> DaemonController::upstreams() {
  return upstream_entries(forwarder_);
}

size_t DaemonController::release_locks(const Address& client) {
  refuse_if_stopping();
  return locks_.release(client);
}

void DaemonController::expire_client(uint64_t number) {
  refuse_if_stopping();
  version4_.expire(number);
}

std::vector<mgmt::ConfigEntry> DaemonController::config() {
  const auto lock = lock_to_read();
  const Keys keys(config_);
  std::vector<mgmt::ConfigEntry> entries;
  for (const Key& key : keys.all()) {
    entries.push_back(entry_for(key, config_));
    if (key.name == "allow" && !config_.revoked.empty()) {
      entries.push_back(entry_for_revoked(config_.revoked));
    }
  }
  return entries;
}

mgmt::ConfigEntry DaemonController::set_config(const std::string& key,
                                               const std::vector<std::string>& words) {
  Config given = parse_live_key(key, words);
  const auto lock = lock_to_change();
  Config next = config_;
  Keys(next).take(key, Keys(given));
  if (key == "allow") {
    for (const Entry<Network>& entry : given.allow) {
      next.end_revocation(entry.value);
    }
    place_default_listeners(next);
  }
  apply(plan_for(std::move(next)));
  return entry_for(Keys(config_).at(key), config_);
}

mgmt::ReloadOutcome DaemonController::reload() {
  check_readable_again(sources_.file, "--config");
  const std::vector<std::string> replaced = nfs_.replaced_exports(disk_timeout);
  Difference difference;
  Config reloaded;
  change([&](Config current) {
    for (const Entry<std::string>& file : current.exports_files) {
      check_readable_again(file.value, "--exports-file");
    }
    reloaded = sources_.read();
    std::vector<std::string> served;
    for (const fs::ExportOptions& options : nfs_.exports()) {
      served.push_back(options.path);
    }
    check(reloaded, served);
    check_clients_can_connect(reloaded);
    for (const Network& network : current.revoked) {
      reloaded.revoke(network);
    }
    reloaded.ever_allowed = current.ever_allowed;
    if (current.origin_of("listen").is_default() && reloaded.origin_of("listen").is_default()) {
      reloaded.listen = current.listen;
      place_default_listeners(reloaded);
    }
    difference = compare(current, reloaded, replaced.empty() ? "" : "export");
    for (const std::string& key : difference.need_restart) {
      Keys(reloaded).take(key, Keys(current));
    }
    Plan plan = plan_for(reloaded, replaced);
    plan.register_again = true;
    return plan;
  });
  for (const std::string& key : difference.need_restart) {
    log(LogLevel::warning, "the new value of {} needs a restart", key);
  }
  for (const std::string& key : difference.undone) {
    log(LogLevel::warning, "the reload has replaced the value that rdmarpcctl gave to {}", key);
  }
  for (const Network& network : reloaded.revoked) {
    log(LogLevel::info, "{0} stays revoked; 'rdmarpcctl allow add {0}' undoes that",
        network.to_string());
  }
  warn_of_overlaps(reloaded);
  return {difference.live, difference.need_restart};
}

}  // namespace rdmarpc::cmd
