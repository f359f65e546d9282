// For the simulations, which run many seeds, or one that the environment names.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

#include "rdmarpc/log.h"

namespace rdmarpc::sim {

inline uint64_t from_environment(const char* name, uint64_t otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

struct Quiet {
  Quiet() { set_log_level(LogLevel::error); }
  ~Quiet() { set_log_level(LogLevel::warning); }
};

}  // namespace rdmarpc::sim
