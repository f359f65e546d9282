#include "mgmt/controller.h"

#include <algorithm>

#include "base/address.h"
#include "base/log.h"
#include "svc/inspection/inspector.h"

namespace rdmarpc::mgmt {
namespace {

[[noreturn]] void unsupported(std::string_view what) {
  throw Unsupported(fmt::format("{} not supported by this server; see rdmarpcctl(8)", what));
}

}  // namespace

Url Controller::add_listener(const std::string& url, const ListenOptions& options) {
  return server_.listen(url, options);
}

void Controller::remove_listener(const std::string& url) {
  svc::Inspector(server_).stop_listening(url);
}

void Controller::drain() { svc::Inspector(server_).drain(); }

void Controller::allow(const Network& network) {
  const std::lock_guard lock(allow_mutex_);
  std::vector<Network> networks = svc::Inspector(server_).allowed();
  if (std::ranges::count(networks, network) == 0) {
    networks.push_back(network);
    server_.set_allowed(std::move(networks));
  }
}

void Controller::disallow(const Network& network) {
  const std::lock_guard lock(allow_mutex_);
  std::vector<Network> networks = svc::Inspector(server_).allowed();
  if (std::erase_if(networks, std::bind_front(is_same_network, network)) == 0) {
    refuse_unlisted(network);
  }
  server_.set_allowed(std::move(networks));
}

void Controller::refuse_unlisted(const Network& network) {
  throw Error(fmt::format("{} is not on the allow list; name an entry of 'rdmarpcctl allow'",
                          network.to_string()));
}

void Controller::change_log_level(LogLevel level) { set_log_level(level); }

std::vector<ExportEntry> Controller::exports() { unsupported("exports are"); }
ExportEntry Controller::add_export(const ExportEntry&) { unsupported("exports are"); }
ExportEntry Controller::change_export(const ExportEntry&) { unsupported("exports are"); }
void Controller::remove_export(const std::string&) { unsupported("exports are"); }

nfs::LockReport Controller::locks(const std::optional<Address>&, size_t) {
  unsupported("locks are");
}
size_t Controller::release_locks(const Address&) { unsupported("locks are"); }

std::string Controller::why_no_version4() { unsupported("NFS clients are"); }
std::vector<nfs::ClientEntry> Controller::clients() { unsupported("NFS clients are"); }
ClientStates Controller::client(uint64_t, size_t) { unsupported("NFS clients are"); }
void Controller::expire_client(uint64_t) { unsupported("NFS clients are"); }

std::vector<ConfigEntry> Controller::config() { unsupported("configuration is"); }
ConfigEntry Controller::set_config(const std::string&, const std::vector<std::string>&) {
  unsupported("configuration is");
}
ReloadOutcome Controller::reload() { unsupported("configuration is"); }

}  // namespace rdmarpc::mgmt
