#include "mgmt/devices.h"

#include <infiniband/verbs.h>
#include <net/if.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <memory>

#include "base/log.h"
#include "xprt/fabric/verbs/device_list.h"

namespace rdmarpc::mgmt {
namespace {

std::string first_line(const std::filesystem::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

void read_counters(const std::filesystem::path& folder, PortReport& port) {
  std::error_code absent;
  for (std::filesystem::directory_iterator file(folder, absent), end; file != end;
       file.increment(absent)) {
    const std::string name = file->path().filename();
    const std::string text = first_line(file->path());
    uint64_t value = 0;
    // "lifespan" is a setting, and a counter that the hardware lacks reads "N/A".
    if (name != "lifespan" &&
        std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc()) {
      (is_error_counter(name) ? port.errors : port.traffic)[name] = value;
    }
  }
}

const char* state_name(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_INIT:
      return "init";
    case IBV_PORT_ARMED:
      return "armed";
    case IBV_PORT_ACTIVE:
    case IBV_PORT_ACTIVE_DEFER:
      return "active";
    default:
      return "down";
  }
}

/// The kernel names no interface for an iWARP port, whose GID is the interface's hardware address.
std::string interface_by_address(const std::filesystem::path& port_folder) {
  std::string gid = first_line(port_folder / "gids/0");
  std::erase(gid, ':');
  // Interfaces are listed in the order in which they were made, so a VLAN comes after its parent.
  const std::unique_ptr<struct if_nameindex[], decltype(&if_freenameindex)> all(if_nameindex(),
                                                                                if_freenameindex);
  for (size_t index = 0; all && all[index].if_index != 0; ++index) {
    std::string address =
        first_line(std::filesystem::path("/sys/class/net") / all[index].if_name / "address");
    std::erase(address, ':');
    if (address.size() == 12 && gid.starts_with(address)) {
      return all[index].if_name;
    }
  }
  return {};
}

PortReport describe_port(const ibv_device& device, unsigned number,
                         const ibv_port_attr& attributes) {
  const std::filesystem::path folder =
      std::filesystem::path(device.ibdev_path) / "ports" / std::to_string(number);
  PortReport port{.number = number,
                  .state = state_name(attributes.state),
                  .protocol = device.transport_type == IBV_TRANSPORT_IWARP       ? "iWARP"
                              : attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? "RoCE"
                                                                                 : "InfiniBand",
                  .interface = first_line(folder / "gid_attrs/ndevs/0"),
                  .rate = first_line(folder / "rate"),
                  .mtu = 128U << attributes.active_mtu};
  if (port.interface.empty() && device.transport_type == IBV_TRANSPORT_IWARP) {
    port.interface = interface_by_address(folder);
  }
  read_counters(folder / "counters", port);
  read_counters(folder / "hw_counters", port);
  return port;
}

DeviceReport describe(ibv_device& device) {
  DeviceReport report{.name = ibv_get_device_name(&device)};
  const std::unique_ptr<ibv_context, decltype(&ibv_close_device)> context(ibv_open_device(&device),
                                                                          ibv_close_device);
  ibv_device_attr attributes{};
  if (const int error = context ? ibv_query_device(context.get(), &attributes) : errno;
      !context || error != 0) {
    report.problem = fmt::format("{}; let the server's user open /dev/infiniband/{}",
                                 errno_text(error), device.dev_name);
    return report;
  }
  report.firmware = attributes.fw_ver;
  for (unsigned number = 1; number <= attributes.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (const int error = ibv_query_port(context.get(), static_cast<uint8_t>(number), &port)) {
      report.problem = fmt::format("port {}: {}", number, errno_text(error));
    } else {
      report.ports.push_back(describe_port(device, number, port));
    }
  }
  return report;
}

}  // namespace

// Each driver has its own names for its counters.
bool is_error_counter(std::string counter) {
  constexpr std::array marks{"_ce_",    "cnp",      "defer",     "discard",   "downed",  "drop",
                             "dup",     "ecn",      "err",       "exceed",    "fail",    "icrc",
                             "invalid", "mismatch", "missing",   "nak",       "no_perm", "noroute",
                             "oflow",   "out_of",   "outrst",    "restart",   "retr",    "rnr",
                             "seq",     "timeout",  "truncated", "unaligned", "unsup",   "wait"};
  std::ranges::transform(counter, counter.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return std::ranges::any_of(
      marks, [&](const char* mark) { return counter.find(mark) != std::string::npos; });
}

std::vector<DeviceReport> list_devices() {
  const xprt::fabric::verbs::DeviceList list;
  std::vector<DeviceReport> reports;
  for (ibv_device* const device : list.devices()) {
    reports.push_back(describe(*device));
  }
  std::ranges::sort(reports, {}, &DeviceReport::name);
  return reports;
}

}  // namespace rdmarpc::mgmt
