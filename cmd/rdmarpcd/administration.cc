#include "cmd/rdmarpcd/administration.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "cmd/rdmarpcd/export_options.h"
#include "svc/inspector.h"

namespace rdmarpc::cmd {
namespace {

struct AdminAddress {
  std::string placeholder = "ADDRESS";

  static void parse(std::string_view text, std::string& value) {
    Text::parse(text, value);
    if (value == "auto") {
      value.clear();
    }
  }
  static std::string print(const std::string& value) { return value.empty() ? "auto" : value; }
};

std::vector<Network> networks_named_in(const std::string& text) {
  nfs3::ExportOptions options;
  apply_export_options(text, options);
  return options.allow;
}

void add_new(const std::vector<Network>& networks, std::vector<Network>& list) {
  for (const Network& network : networks) {
    if (std::ranges::count(list, network) == 0) {
      list.push_back(network);
    }
  }
}

}  // namespace

SettingGroup admin_settings(AdminOptions& options) {
  options.address = "off";
  return {"Administration",
          {setting("admin", options.address, AdminAddress{},
                   "For rdmarpcctl: auto, unix:PATH, HOST:PORT or off"),
           setting("admin-cert", options.tls_certificate, Text{"FILE"}, "The server's certificate"),
           setting("admin-key", options.tls_key, Text{"FILE"}, "Its key"),
           setting("admin-ca", options.tls_ca, Text{"FILE"}, "Who signs operators' certificates"),
           setting("metrics", options.metrics, Text{"HOST:PORT"}, "Serve Prometheus metrics")}};
}

DaemonController::DaemonController(Server& server, nfs3::Service& nfs, const Config& config)
    : Controller(server), nfs_(nfs), config_(config) {
  add_new(config.allow.empty() ? Network::loopback() : config.allow, allow_);
  const std::vector<nfs3::ExportOptions> served = nfs.exports();
  for (size_t index = 0; index < served.size(); ++index) {
    named_by_exports_[served[index].path] = networks_named_in(config.exports.at(index).options);
  }
}

void DaemonController::update_rpcbind() {
  const std::lock_guard lock(rpcbind_mutex_);
  std::vector<Url> urls;
  if (config_.rpcbind && !nfs_.exports().empty()) {
    for (const svc::ListenerReport& listener : svc::Inspector(server()).listeners()) {
      urls.push_back(listener.url);
    }
  }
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

Url DaemonController::add_listener(const std::string& url, const ListenOptions& options) {
  Url bound = Controller::add_listener(url, options);
  update_rpcbind();
  return bound;
}

void DaemonController::remove_listener(const std::string& url) {
  Controller::remove_listener(url);
  update_rpcbind();
}

void DaemonController::drain() {
  Controller::drain();
  update_rpcbind();
}

void DaemonController::update_allowed() {
  std::vector<Network> all = allow_;
  for (const auto& [path, networks] : named_by_exports_) {
    add_new(networks, all);
  }
  server().set_allowed(std::move(all));
}

void DaemonController::allow(const Network& network) {
  const std::lock_guard lock(access_mutex_);
  add_new({network}, allow_);
  update_allowed();
}

void DaemonController::disallow(const Network& network) {
  const std::lock_guard lock(access_mutex_);
  for (const auto& [path, networks] : named_by_exports_) {
    if (std::ranges::count(networks, network) != 0) {
      throw Error(fmt::format("the export {} admits {}; remove that export first", escaped(path),
                              network.to_string()));
    }
  }
  remove_network(network, allow_);
  update_allowed();
}

std::vector<mgmt::ExportEntry> DaemonController::exports() {
  std::vector<mgmt::ExportEntry> entries;
  for (const nfs3::ExportOptions& options : nfs_.exports()) {
    entries.push_back({options.path, print_export_options(options)});
  }
  return entries;
}

mgmt::ExportEntry DaemonController::add_export(const mgmt::ExportEntry& entry) {
  std::unique_lock lock(access_mutex_);
  std::vector<Network> named = networks_named_in(entry.options);
  if (named.empty() && allow_.empty()) {
    throw Error("the allow list is empty; add to it, or give the option allow=CIDR");
  }
  Config one = config_;
  one.exports = {{entry.path, entry.options}};
  // Root's default list is no consent to export, even once it has been added to.
  if (geteuid() != 0 || !config_.allow.empty()) {
    one.allow = allow_;
  }
  nfs3::ExportOptions options = one.export_options(geteuid() == 0).front();
  options.path = nfs_.add_export(options);
  named_by_exports_[options.path] = std::move(named);
  update_allowed();
  lock.unlock();
  update_rpcbind();
  return {options.path, print_export_options(options)};
}

void DaemonController::remove_export(const std::string& path) {
  std::unique_lock lock(access_mutex_);
  if (!nfs_.remove_export(path)) {
    throw Error(fmt::format("{} is not exported; see 'rdmarpcctl exports'", escaped(path)));
  }
  const std::vector<nfs3::ExportOptions> left = nfs_.exports();
  std::erase_if(named_by_exports_, [&](const auto& entry) {
    return std::ranges::count(left, entry.first, &nfs3::ExportOptions::path) == 0;
  });
  update_allowed();
  lock.unlock();
  update_rpcbind();
}

}  // namespace rdmarpc::cmd
