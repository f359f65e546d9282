// usage: blob-client URL put NAME <FILE, or blob-client URL get NAME >FILE
#include <rdmarpc/client.h>

#include <cstdio>

#include "blob.h"

namespace {

void put(const rdmarpc::Client& client, const blob::Name& name) {
  std::vector<std::byte> data(blob::max_size + 1);
  data.resize(std::fread(data.data(), 1, data.size(), stdin));
  if (data.size() > blob::max_size || std::ferror(stdin) != 0) {
    throw std::runtime_error("the input must be readable, and at most 1 MiB");
  }
  client.call(blob::put, {name, {{data}}}).value();
}

void get(const rdmarpc::Client& client, const blob::Name& name) {
  auto result = client.call(blob::get, name, {.timeout = std::chrono::seconds(30)});
  if (!result.value()) {
    throw std::runtime_error("no such blob");
  }
  // The data lies in the memory that the server wrote to, which `result` owns.
  const rdmarpc::Bytes data = (*result)->value.bytes;
  if (std::fwrite(data.data(), 1, data.size(), stdout) != data.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write the blob");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view verb = argc == 4 ? argv[2] : "";
  if (verb != "put" && verb != "get") {
    std::fputs("usage: blob-client URL put|get NAME\n", stderr);
    return 2;
  }
  (verb == "put" ? put : get)(rdmarpc::Client(argv[1]), {argv[3]});
} catch (const std::exception& error) {
  std::fprintf(stderr, "blob-client: %s\n", error.what());
  return 1;
}
