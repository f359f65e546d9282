// What the NFS server has done, as an operator sees it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/histogram.h"

namespace rdmarpc::fs {

struct ExportTraffic {
  std::string path;
  /// Another export may come to have the same path, and starts again from 0.
  uint64_t id = 0;
  uint64_t calls = 0;
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  /// The key is the status as its RFC names it, without the prefix: "STALE".
  std::map<std::string, uint64_t, std::less<>> errors;
  LatencyHistogram latency;
};

/// One export, user or file, over an interval.
struct Busy {
  std::string name;
  uint64_t calls = 0;
  uint64_t bytes = 0;
};

struct Busiest {
  std::vector<Busy> users;
  std::vector<Busy> files;
};

}  // namespace rdmarpc::fs
