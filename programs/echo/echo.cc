#include "programs/echo/echo.h"

#include <cstring>

namespace rdmarpc::echo {
namespace {

constexpr size_t word_size = sizeof(uint64_t);

uint64_t pattern_word(uint64_t seed, size_t offset) {
  uint64_t word = seed + (offset / word_size + 1) * 0x9e3779b97f4a7c15;
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return detail::big_endian(word ^ (word >> 31));
}

xdr::Bulk serve_read(Call& call, const ReadArguments& arguments) {
  if (!arguments.seed) {
    return call.zeros(arguments.size);
  }
  const std::span<std::byte> data = call.buffer(arguments.size);
  fill_pattern(data, *arguments.seed);
  return {data};
}

WriteResults serve_write(const WriteArguments& arguments) {
  const Bytes data = arguments.data.bytes;
  return {.size = static_cast<uint32_t>(data.size()),
          .intact = !arguments.seed || is_pattern(data, *arguments.seed)};
}

}  // namespace

Program program() {
  Program result("echo", program_number, version);
  result.add(read, serve_read);
  result.bound_results(read, [](const ReadArguments& arguments) {
    return sizeof(uint32_t) + xdr::padded(arguments.size);
  });
  result.add(write, serve_write);
  result.add(echo, [](const xdr::Bulk& data) { return data; });
  return result;
}

void fill_pattern(std::span<std::byte> data, uint64_t seed) {
  size_t offset = 0;
  for (; offset + word_size <= data.size(); offset += word_size) {
    const uint64_t word = pattern_word(seed, offset);
    std::memcpy(&data[offset], &word, word_size);
  }
  if (offset < data.size()) {
    const uint64_t word = pattern_word(seed, offset);
    std::memcpy(&data[offset], &word, data.size() - offset);
  }
}

bool is_pattern(Bytes data, uint64_t seed) {
  size_t offset = 0;
  for (; offset + word_size <= data.size(); offset += word_size) {
    const uint64_t word = pattern_word(seed, offset);
    if (std::memcmp(&data[offset], &word, word_size) != 0) {
      return false;
    }
  }
  const uint64_t word = pattern_word(seed, offset);
  return offset == data.size() || std::memcmp(&data[offset], &word, data.size() - offset) == 0;
}

}  // namespace rdmarpc::echo
