// File system work for the lab's checks, where a process for each step would be too slow.
#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/quota.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/fd.h"
#include "tests/programs/nfs3/names.h"

namespace {

namespace fs = std::filesystem;
using rdmarpc::Fd;

void require(bool condition, const std::string& what) {
  if (!condition) {
    throw std::runtime_error(fmt::format("{} (errno: {})", what, std::strerror(errno)));
  }
}

std::string pattern(size_t size, uint64_t seed) {
  std::string data(size, 0);
  for (char& byte : data) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<char>(seed >> 56);
  }
  return data;
}

/// Writes and reads each length directly, so that each is one call, and compares on the disk.
void lengths(const fs::path& mounted, const fs::path& backing, size_t first, size_t last) {
  const Fd file(::open((mounted / "lengths").c_str(), O_RDWR | O_CREAT | O_DIRECT, 0644));
  const Fd disk(::open((backing / "lengths").c_str(), O_RDONLY));
  require(file && disk, "open");
  off_t offset = 0;
  for (size_t length = first; length <= last; offset += static_cast<off_t>(length++)) {
    const std::string data = pattern(length, length);
    const auto holds_data = [&](const Fd& fd, size_t asked) {
      std::string back(asked, 0);
      return ::pread(fd.get(), back.data(), asked, offset) == std::ssize(data) &&
             back.starts_with(data);
    };
    require(::pwrite(file.get(), data.data(), length, offset) == std::ssize(data) &&
                holds_data(disk, length + 8) && holds_data(file, length),
            fmt::format("length {}", length));
  }
}

/// Prints the outcome of each of a seeded sequence of operations in the current directory.
class RandomOperations {
 public:
  explicit RandomOperations(uint64_t seed) : random_(seed) {}

  void step() {
    const std::string a = path();
    const std::string b = path();
    const auto kind = pick(16);
    const auto number = static_cast<off_t>(pick(3) == 0 ? pick(70'000) : pick(5000));
    const std::string data = pattern(pick(9000), random_());
    const mode_t mode = std::array<mode_t, 6>{0777, 0755, 0700, 0750, 0644, 0500}[pick(6)];
    std::string seen;
    errno = 0;
    const long result = run(kind, a.c_str(), b.c_str(), number, data, mode, seen);
    fmt::print("{} {} {}: {} {}\n", kind, a, b, result < 0 ? std::strerror(errno) : "ok", seen);
  }

 private:
  uint64_t pick(uint64_t count) { return random_() % count; }

  std::string path() {
    std::string result = pick(3) == 0 ? "d" + std::to_string(pick(2)) + "/" : "";
    return result + (pick(4) == 0 ? "d" + std::to_string(pick(2)) : "f" + std::to_string(pick(4)));
  }

  static long write(const char* path, int flags, const std::string& data, off_t offset) {
    Fd file(::open(path, flags | O_WRONLY, 0666));
    return !file || ::pwrite(file.get(), data.data(), data.size(), offset) != std::ssize(data)
               ? -1
               : ::close(file.release());
  }

  static long read(const char* path, std::string& seen) {
    const Fd file(::open(path, O_RDONLY));
    std::string data(1 << 20, 0);
    const ssize_t size = file ? ::read(file.get(), data.data(), data.size()) : -1;
    if (size >= 0) {
      seen = fmt::format("{} {}", size, std::hash<std::string_view>()({data.data(), size_t(size)}));
    }
    return size;
  }

  // A directory in a parent that is not writable has two errors. A local file system finds EACCES
  // first, and Linux's NFS client gives EISDIR without asking the server.
  static long unlink(const char* path) {
    const int result = ::unlink(path);
    if (result != 0 && errno == EACCES) {
      struct stat status{};
      errno = ::lstat(path, &status) == 0 && S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    }
    return result;
  }

  static long describe(const char* path, std::string& seen) {
    struct stat status{};
    if (::lstat(path, &status) != 0) {
      return -1;
    }
    seen = fmt::format("{:o} {} {} {}", status.st_mode, status.st_nlink, status.st_uid,
                       S_ISDIR(status.st_mode) ? 0 : status.st_size);
    return 0;
  }

  static long list(const char* path, std::string& seen) {
    std::error_code error;
    for (const fs::path& name : std::set<fs::path>(fs::directory_iterator(path, error), {})) {
      seen += name.filename().string() + " ";
    }
    errno = error.value();
    return error ? -1 : 0;
  }

  static long run(uint64_t kind, const char* a, const char* b, off_t number,
                  const std::string& data, mode_t mode, std::string& seen) {
    switch (kind) {
      case 0:
        return write(a, O_CREAT | O_EXCL, data, 0);
      case 1:
        return write(a, O_CREAT | O_TRUNC, data, number);
      case 2:
        return write(a, O_APPEND, data, 0);
      case 3:
        return write(a, O_CREAT, data, number);
      case 4:
      case 5:
        return read(a, seen);
      case 6:
        return ::truncate(a, number);
      case 7:
        return ::mkdir(a, 0777);
      case 8:
        return ::rmdir(a);
      case 9:
        return unlink(a);
      case 10:
        return ::rename(a, b);
      case 11:
        return ::link(a, b);
      case 12:
        return number % 3 == 0 ? ::symlink(b, a) : unlink(a);
      case 13:
        return ::chmod(a, mode);
      case 14:
        return describe(a, seen);
      default:
        return list(number % 2 == 0 ? "." : a, seen);
    }
  }

  std::mt19937_64 random_;
};

/// Deletes the names from make_names() while listing them, and wants each once.
void delete_listed(const fs::path& directory, size_t count) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(directory.c_str()), ::closedir);
  require(stream != nullptr, "opendir");
  std::vector<bool> seen(count);
  size_t total = 0;
  errno = 0;
  for (const dirent* entry = nullptr; (entry = ::readdir(stream.get())) != nullptr; errno = 0) {
    if (entry->d_name[0] != '.') {
      require(!seen.at(std::stoul(entry->d_name)), fmt::format("{} came twice", entry->d_name));
      seen[std::stoul(entry->d_name)] = true;
      require(::unlinkat(::dirfd(stream.get()), entry->d_name, 0) == 0, "unlink");
      ++total;
    }
  }
  require(errno == 0 && total == count, fmt::format("{} of {} names were listed", total, count));
}

void set_quota(const std::string& device, int uid, uint64_t kib) {
  dqblk limits{.dqb_bhardlimit = kib, .dqb_valid = QIF_BLIMITS};
  require(::quotactl(static_cast<int>(QCMD(unsigned{Q_SETQUOTA}, USRQUOTA)), device.c_str(), uid,
                     reinterpret_cast<char*>(&limits)) == 0,
          "quotactl");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto number = [&](size_t index) { return std::stoul(words.at(index)); };
  const std::string& job = words.at(0);
  if (job == "lengths") {
    lengths(words.at(1), words.at(2), number(3), number(4));
  } else if (job == "random") {
    fs::current_path(words.at(1));
    RandomOperations operations(number(2));
    for (size_t i = number(3); i > 0; --i) {
      operations.step();
    }
  } else if (job == "populate") {
    rdmarpc::nfs3::test::make_names(words.at(1), number(2), number(3));
  } else if (job == "delete") {
    delete_listed(words.at(1), number(2));
  } else {
    require(job == "quota", "no such job");
    set_quota(words.at(1), static_cast<int>(number(2)), number(3));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "workload: %s\n", error.what());
  return 1;
}
