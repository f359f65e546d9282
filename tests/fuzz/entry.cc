#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "tests/fuzz/fuzz.h"

// Hands libFuzzer the target's seeds as files in memory, so that a run needs no corpus.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  static std::string flag = "-seed_inputs=";
  for (const rdmarpc::fuzz::Buffer& seed : rdmarpc::fuzz::seeds()) {
    const int file = memfd_create("seed", MFD_CLOEXEC);
    rdmarpc::fuzz::require(write(file, seed.data(), seed.size()) == std::ssize(seed),
                           "a seed can be stored");
    flag += "/proc/self/fd/" + std::to_string(file) + ",";
  }
  flag.pop_back();
  static std::vector<char*> extended(*arguments, *arguments + *count);
  extended.insert(extended.begin() + 1, flag.data());
  extended.push_back(nullptr);
  *arguments = extended.data();
  ++*count;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  rdmarpc::fuzz::run(std::as_bytes(std::span(data, size)));
  return 0;
}
