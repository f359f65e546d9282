// usage: soak_load URLS|nfs4:URL|mounted SEED FOLDER LEDGER [FOLDER LEDGER]...
// One client of the soak, with a stream of seeded steps in each folder, until SIGTERM. Every byte
// is read back before it is overwritten, so no lost write is covered up by a later one.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "base/log.h"
#include "programs/echo/echo.h"
#include "tests/soak/folder.h"
#include "tests/soak/kill.h"

namespace rdmarpc::soak {
namespace {

std::atomic<bool> stopping;

class Stream {
 public:
  Stream(std::unique_ptr<Folder> folder, Ledger& ledger, uint64_t seed)
      : folder_(std::move(folder)), ledger_(ledger), random_(seed) {}

  void step() {
    const uint64_t kind = below(20);
    if (kind < 9) {
      write();
    } else if (kind < 12) {
      verify(below(size_ + 1), any_length());
    } else if (kind < 13) {
      shorten();
    } else if (kind < 17) {
      change_names();
    } else {
      folder_->echo(any_data());
      folder_->check_lock();
    }
    ++ledger_.steps;
    std::this_thread::sleep_for(std::chrono::milliseconds(below(2) * below(40)));
  }

  void finish() { folder_->finish(); }

 private:
  uint64_t below(uint64_t bound) { return random_() % bound; }
  /// Up to 1 MiB, and as often inline as in chunks.
  size_t any_length() { return 1 + below(size_t{64} << below(15)); }

  std::vector<std::byte> any_data() {
    std::vector<std::byte> data(any_length());
    echo::fill_pattern(data, random_());
    return data;
  }

  void verify(uint64_t offset, size_t length) {
    std::vector<std::byte> data(length);
    data.resize(folder_->read(offset, data));
    const uint64_t due = std::min<uint64_t>(length, size_ - std::min(size_, offset));
    if (data.size() != due) {
      throw Error(fmt::format("read {} bytes at {}, not {}", data.size(), offset, due));
    }
    if (due != 0 && std::memcmp(data.data(), &ledger_.content[offset], due) != 0) {
      const auto wrong = std::mismatch(data.begin(), data.end(), &ledger_.content[offset]).first;
      throw Error(fmt::format("byte {} is not as it was acknowledged",
                              offset + static_cast<uint64_t>(wrong - data.begin())));
    }
  }

  template <class Change>
  void in_doubt(uint64_t begin, uint64_t end, Change change) {
    verify(begin, end - begin);
    ledger_.doubt_begin = begin;
    ledger_.doubt_end = end;
    change();
    ledger_.doubt_end = 0;
  }

  void write() {
    const std::vector<std::byte> data = any_data();
    const uint64_t offset = below(Ledger::capacity - data.size() + 1);
    in_doubt(offset, offset + data.size(), [&] {
      folder_->write(offset, data, random_());
      std::ranges::copy(data, &ledger_.content[offset]);
    });
    size_ = std::max(size_, offset + data.size());
  }

  void shorten() {
    const uint64_t size = below(size_ + 1);
    in_doubt(size, size_, [&] {
      folder_->resize(size);
      std::memset(ledger_.content + size, 0, size_ - size);
    });
    size_ = size;
  }

  void change_names() {
    const std::string name = fmt::format("name-{}", below(8));
    const std::string other = fmt::format("name-{}", below(8));
    if (names_.insert(name).second) {
      folder_->create(name);
    } else if (names_.erase(name); names_.contains(other) || name == other) {
      folder_->remove(name);
    } else {
      folder_->rename(name, other);
      names_.insert(other);
    }
    if (const std::set<std::string> listed = folder_->list(); listed != names_) {
      throw Error(fmt::format("listed {}, not {}", fmt::join(listed, " "), fmt::join(names_, " ")));
    }
  }

  std::unique_ptr<Folder> folder_;
  Ledger& ledger_;
  std::mt19937_64 random_;
  uint64_t size_ = 0;
  std::set<std::string> names_{".", "..", "data"};
};

Ledger& map_ledger(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  void* pages = ::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (pages == MAP_FAILED || std::filesystem::file_size(path) != sizeof(Ledger)) {
    throw Error(path + " is no ledger");
  }
  return *static_cast<Ledger*>(pages);
}

void run_stream(const OpenFolder& open, const std::string& path, Ledger& ledger, uint64_t seed) {
  try {
    Stream stream(open(path, ledger), ledger, seed);
    while (!stopping) {
      stream.step();
    }
    stream.finish();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}, step {}: {}\n", path, ledger.steps.load(), error.what());
    std::_Exit(1);
  }
}

OpenFolder folders_for(const std::string& server, Ledger& first) {
  constexpr std::string_view version4 = "nfs4:";
  if (server.starts_with(version4)) {
    return version4_folders(server.substr(version4.size()));
  }
  return server == "mounted" ? mounted_folder : remote_folders(server, first);
}

void run_streams(const std::vector<std::string>& words) {
  const OpenFolder open = folders_for(words.at(0), map_ledger(words.at(3)));
  std::vector<std::jthread> threads;
  for (size_t i = 2; i < words.size(); i += 2) {
    threads.emplace_back(run_stream, open, words[i], std::ref(map_ledger(words.at(i + 1))),
                         std::stoull(words[1]) + i);
  }
}

auto open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

void back_off() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

}  // namespace rdmarpc::soak

int main(int argc, char** argv) try {
  using namespace rdmarpc::soak;
  std::signal(SIGTERM, [](int) { stopping = true; });
  die_on_sigusr1();
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto before = open_descriptors();
  run_streams(words);
  // librdmacm keeps each device open for good.
  const int kept = words[0].find("rdma:") != std::string::npos ? 2 : 0;
  if (const auto left = open_descriptors() - before; left > kept) {
    throw rdmarpc::Error(fmt::format("the client left {} descriptors open", left));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
