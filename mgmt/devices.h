// Lists this machine's RDMA devices, from libibverbs and sysfs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rdmarpc::mgmt {

// admin.proto describes the fields.

struct PortReport {
  unsigned number = 0;
  std::string state;
  std::string protocol;
  std::string interface;
  std::string rate;
  unsigned mtu = 0;
  std::map<std::string, uint64_t> errors;
  std::map<std::string, uint64_t> traffic;
};

struct DeviceReport {
  std::string name;
  std::string firmware;
  std::vector<PortReport> ports;
  std::string problem;
};

/// Says whether a port's counter of this name goes under `errors`.
bool is_error_counter(std::string counter);

/// Returns none on a machine without RDMA.
std::vector<DeviceReport> list_devices();

}  // namespace rdmarpc::mgmt
