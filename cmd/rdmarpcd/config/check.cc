#include "cmd/rdmarpcd/config/check.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <latch>

#include "base/address.h"
#include "base/log.h"
#include "base/thread.h"
#include "cmd/rdmarpcd/config/blame.h"
#include "mgmt/admin_address.h"
#include "rdmarpc/error.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

void check_listeners(const Config& config) {
  for (const Url& url : values_of(config.listen)) {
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
  nfs::check(config.service_options(), {});
}

void check_exports(const Config& config, const std::vector<std::string>& served) {
  nfs::check(config.service_options(), config.export_options(geteuid() == 0), served);
}

void check_ports(const Config& config) {
  std::vector<std::string> urls(config.listen.size());
  std::ranges::transform(values_of(config.listen), urls.begin(), &Url::to_string);
  for (const std::string& address : {config.admin.address, config.admin.metrics}) {
    if (!address.empty() && address != "off" && !mgmt::unix_path(address)) {
      urls.push_back("tcp://" + address);
    }
  }
  // A device has ports of its own, and all other listeners share those of TCP.
  std::vector<std::pair<bool, Address>> taken;
  for (const std::string& url : urls) {
    const svc::Resolved resolved = svc::resolve(url);
    const bool on_device = resolved.transport.traits().is_on_device();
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

/// The check has to try the CPUs, since a thread may be pinned outside the set that it inherits.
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

/// Checks the exports singly, since check_and_blame() on a whole table takes quadratic time.
void check_each_export(const Config& config, const std::vector<std::string>& served) {
  if (config.exports_files.empty()) {
    return;
  }
  Config single = config;
  for (const Entry<Export>& entry : config.exports) {
    single.exports = {entry};
    check_and_blame([&](const Config& tried) { check_exports(tried, served); }, single, "export");
  }
}

void check_routes(const Config& config) {
  check_not_own_upstream(gateway::Gateway(config.gateway_options()), values_of(config.listen));
}

}  // namespace

void check_export_defaults(const Config& config) {
  if (!config.gateway_options().routes.empty() && config.exports.empty() &&
      (config.read_only || !config.root_squash)) {
    throw InvalidArgument(fmt::format(
        "{} does not apply to forwarded calls, and there is no export; set it on the upstream",
        config.read_only ? "--read-only" : "--no-root-squash"));
  }
}

void check(const Config& config, const std::vector<std::string>& served) {
  const auto is_given = [&](const char* key) { return !config.origin_of(key).is_default(); };
  check_and_blame(check_listeners, config, "listen");
  check_and_blame(check_limits, config);
  check_and_blame(check_ports, config);
  check_and_blame(check_admin_folder, config, "admin");
  check_and_blame(check_cpus, config, "cpus");
  check_each_export(config, served);
  check_and_blame([&](const Config& tried) { check_exports(tried, served); }, config, "export");
  check_and_blame(check_routes, config, is_given("route") ? "" : "forward");
  check_and_blame(check_export_defaults, config,
                  is_given("read-only") ? "read-only" : "root-squash");
}

}  // namespace rdmarpc::cmd
