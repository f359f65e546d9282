// Numbers as people write them. Each parser throws InvalidArgument, saying what to write, and
// reads back what its printer gives.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rdmarpc::cmd {

/// "a,b" gives "a" and "b". An empty text has one part, which is empty.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Reads a decimal number, or a hexadecimal one after "0x".
uint64_t parse_number(std::string_view text, uint64_t min, uint64_t max);

/// Reads "4096", "64K", "64 MiB" or "1.5gb". Every unit is a power of 1024.
uint64_t parse_size(std::string_view text, uint64_t max);
std::string print_size(uint64_t bytes);

/// Reads "50us", "250ms", "1.5s", "5min", "1h" or "0". The result must be a multiple of `step`.
std::chrono::microseconds parse_duration(std::string_view text, std::chrono::microseconds step);
std::string print_duration(std::chrono::microseconds duration);

/// Reads a list like "0-3,8", and keeps the order written.
std::vector<unsigned> parse_list(std::string_view text);
std::string print_list(const std::vector<unsigned>& list);

}  // namespace rdmarpc::cmd
