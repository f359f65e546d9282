#include "fs/exports/key.h"

#include <pwd.h>
#include <sodium.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "rdmarpc/fs/export.h"

namespace rdmarpc::fs {
namespace {

constexpr std::string_view file_name = "handle-key";
constexpr std::string_view preamble = "rdmarpc-handle-key 1 ";

[[noreturn]] void fail(std::string_view action, const std::filesystem::path& path) {
  throw Error(fmt::format("cannot {} {}: {}; choose a state directory that this user can write",
                          action, path.string(), errno_text(errno)));
}

std::optional<Key> read_key(const std::filesystem::path& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && errno == ENOENT) {
    return std::nullopt;
  }
  Key key;
  std::array<char, 256> buffer{};
  const ssize_t size = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
  if (size < 0 || failed(posix::stat_of(file.get(), key.file))) {
    fail("read", path);
  }
  const std::string_view text(buffer.data(), static_cast<size_t>(size));
  size_t length = 0;
  if (!text.starts_with(preamble) ||
      sodium_hex2bin(key.secret.data(), key.secret.size(), text.data() + preamble.size(),
                     text.size() - preamble.size(), "\r\n", &length, nullptr) != 0 ||
      length != key.secret.size()) {
    throw Error(fmt::format(
        "{} is damaged or from a later version: restore it, or delete it and remount every client",
        path.string()));
  }
  return key;
}

void sync_directory(const std::filesystem::path& path) {
  const Fd directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || (::fsync(directory.get()) != 0 && errno != EINVAL)) {
    fail("flush", path);
  }
}

void make_directories(const std::filesystem::path& path) {
  if (::access(path.c_str(), F_OK) == 0) {
    return;
  }
  make_directories(path.parent_path());
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    fail("create", path);
  }
  sync_directory(path.parent_path());
}

// The key appears whole or not at all, and of two daemons that start together the first one wins.
void make_key(const std::filesystem::path& path) {
  make_directories(path.parent_path());
  Key key;
  randombytes_buf(key.secret.data(), key.secret.size());
  std::array<char, 2 * sizeof key.secret + 1> hex{};
  sodium_bin2hex(hex.data(), hex.size(), key.secret.data(), key.secret.size());
  const std::string text = fmt::format("{}{}\n", preamble, hex.data());

  std::string temporary = path.string() + ".XXXXXX";
  const Fd file(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!file) {
    fail("create", path);
  }
  errno = ENOSPC;  // A short write does not set errno.
  const bool made = ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
                    ::fsync(file.get()) == 0 && ::link(temporary.c_str(), path.c_str()) == 0;
  const int error = errno;
  ::unlink(temporary.c_str());
  if (!made && error != EEXIST) {
    errno = error;
    fail("create", path);
  }
  sync_directory(path.parent_path());
  if (made) {
    log(LogLevel::warning,
        "made a new file handle key in {}; clients that mounted under another key must remount",
        path.string());
  }
}

}  // namespace

std::string default_state_directory() {
  if (::geteuid() == 0) {
    return "/var/lib/rdmarpc";
  }
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && state[0] == '/') {
    return std::string(state) + "/rdmarpc";
  }
  const char* home = std::getenv("HOME");
  std::vector<char> buffer(16 << 10);
  passwd entry{};
  if (passwd* user = nullptr; home == nullptr || home[0] != '/') {
    ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &user);
    if (user == nullptr) {
      throw Error("this user has no home for the file handle key: name a state directory");
    }
    home = user->pw_dir;
  }
  return std::string(home) + "/.local/state/rdmarpc";
}

Key load_key(const std::string& state_directory) {
  if (sodium_init() < 0) {
    throw Error("cannot initialise libsodium: check that getrandom(2) is allowed");
  }
  const std::filesystem::path path = std::filesystem::absolute(state_directory) / file_name;
  std::optional<Key> key = read_key(path);
  if (!key) {
    make_key(path);
    key = read_key(path);
  }
  if (!key) {
    fail("read", path);
  }
  if ((key->file.stx_mode & 077) != 0) {
    log(LogLevel::warning, "other users can reach the file handle key: run 'chmod 600 {}'",
        path.string());
  }
  return *key;
}

void check_key(const std::string& state_directory) {
  const std::filesystem::path path = std::filesystem::absolute(state_directory) / file_name;
  if (read_key(path)) {
    return;
  }
  std::filesystem::path existing = path.parent_path();
  while (::access(existing.c_str(), F_OK) != 0) {
    existing = existing.parent_path();
  }
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    fail("create", path);
  }
}

}  // namespace rdmarpc::fs
