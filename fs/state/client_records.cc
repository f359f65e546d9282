#include "fs/state/client_records.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <sstream>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs {
namespace {

constexpr std::string_view record_prefix = "client-";
constexpr const char* start_file = "start";
constexpr const char* server_file = "server";
constexpr const char* unfinished_file = "new";
constexpr size_t max_record_size = 4096;

std::string to_hex(const void* data, size_t size) {
  std::string hex(2 * size + 1, '\0');
  sodium_bin2hex(hex.data(), hex.size(), static_cast<const unsigned char*>(data), size);
  hex.pop_back();
  return hex;
}

std::string record_name(const ClientId& client) {
  const std::string text = to_record(client);
  std::array<unsigned char, 16> hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size(), nullptr, 0);
  return std::string(record_prefix) + to_hex(hash.data(), hash.size());
}

bool flush_folder(int folder) { return ::fsync(folder) == 0 || errno == EINVAL; }

}  // namespace

std::string to_record(const ClientId& client) {
  return fmt::format("rdmarpc-client 1 {} {} {} {}\n", client.protocol, client.address.host(),
                     client.server_address.host(), to_hex(client.name.data(), client.name.size()));
}

std::optional<ClientId> from_record(std::string_view text) {
  std::istringstream stream{std::string(text)};
  std::array<std::string, 7> words;
  for (std::string& word : words) {
    stream >> word;
  }
  const auto& [magic, version, protocol, client, server, hex, excess] = words;
  const std::optional<Address> address = Address::parse(client);
  const std::optional<Address> server_address = Address::parse(server);
  std::string name(hex.size() / 2, '\0');
  if (magic != "rdmarpc-client" || version != "1" || !address || !server_address ||
      !excess.empty() ||
      sodium_hex2bin(reinterpret_cast<unsigned char*>(name.data()), name.size(), hex.data(),
                     hex.size(), nullptr, nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return ClientId{protocol, std::move(name), *address, *server_address};
}

ClientRecords::ClientRecords(const std::string& state_directory)
    : path_(std::filesystem::absolute(state_directory) / "clients") {
  if (sodium_init() < 0) {
    throw Error("cannot initialise libsodium: check that getrandom(2) is allowed");
  }
  if (::mkdir(path_.c_str(), 0700) == 0) {
    const Fd parent(::open(state_directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!parent || !flush_folder(parent.get())) {
      fail("flush");
    }
  } else if (errno != EEXIST) {
    fail("create");
  }
  folder_.reset(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder_) {
    fail("open");
  }
  if (::flock(folder_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) {
      fail("lock");
    }
    throw Error(fmt::format("another server uses {}; give each a state directory of its own",
                            escaped(path_)));
  }
}

void ClientRecords::fail(std::string_view action, std::string_view name) const {
  const int error = errno;
  throw Error(fmt::format("cannot {} {}/{}: {}; choose a state directory that this user can write",
                          action, escaped(path_), name, errno_text(error)),
              error);
}

void ClientRecords::reject(std::string_view name) const {
  throw Error(fmt::format("{}/{} is damaged or from a later version; restore it or delete it",
                          escaped(path_), escaped(name)));
}

std::optional<std::string> ClientRecords::read_file(const std::string& name) const {
  const Fd file(::openat(folder_.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && errno == ENOENT) {
    return std::nullopt;
  }
  std::string text(max_record_size, '\0');
  const ssize_t size = file ? ::read(file.get(), text.data(), text.size()) : -1;
  if (size < 0) {
    fail("read", name);
  }
  text.resize(size);
  return text;
}

void ClientRecords::write_file(const std::string& name, std::string_view text) {
  const int folder = folder_.get();
  const Fd file(::openat(folder, unfinished_file,
                         O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) {
    fail("create", name);
  }
  errno = ENOSPC;  // A short write does not set errno.
  if (::write(file.get(), text.data(), text.size()) != std::ssize(text) ||
      ::fsync(file.get()) != 0 || ::renameat(folder, unfinished_file, folder, name.c_str()) != 0 ||
      !flush_folder(folder)) {
    fail("write", name);
  }
}

uint32_t ClientRecords::take_start_number() {
  uint32_t last = 0;
  if (const std::optional<std::string> text = read_file(start_file)) {
    std::istringstream stream(*text);
    std::string magic;
    unsigned version = 0;
    if (!(stream >> magic >> version >> last) || magic != "rdmarpc-start" || version != 1) {
      reject(start_file);
    }
  }
  // The time makes the number differ from that of an earlier server at this address, too.
  const uint32_t number = std::max(last + 2, static_cast<uint32_t>(std::time(nullptr))) | 1;
  write_file(start_file, fmt::format("rdmarpc-start 1 {}\n", number));
  return number;
}

std::string ClientRecords::server_id() {
  std::string id;
  if (const std::optional<std::string> text = read_file(server_file)) {
    std::istringstream stream(*text);
    std::string magic;
    unsigned version = 0;
    if (!(stream >> magic >> version >> id) || magic != "rdmarpc-server" || version != 1) {
      reject(server_file);
    }
    return id;
  }
  std::array<unsigned char, 16> random{};
  randombytes_buf(random.data(), random.size());
  id = to_hex(random.data(), random.size());
  write_file(server_file, fmt::format("rdmarpc-server 1 {}\n", id));
  return id;
}

std::vector<ClientId> ClientRecords::read() const {
  std::vector<ClientId> clients;
  std::error_code error;
  for (std::filesystem::directory_iterator next(path_, error), end; next != end;
       next.increment(error)) {
    const std::string name = next->path().filename();
    if (name.starts_with(record_prefix)) {
      std::optional<ClientId> client = from_record(read_file(name).value_or(""));
      if (!client || record_name(*client) != name) {
        reject(name);
      }
      clients.push_back(std::move(*client));
    }
  }
  if (error) {
    errno = error.value();
    fail("read");
  }
  return clients;
}

void ClientRecords::add(const ClientId& client) {
  write_file(record_name(client), to_record(client));
}

void ClientRecords::remove(const std::vector<ClientId>& clients) {
  for (const ClientId& client : clients) {
    const std::string name = record_name(client);
    if (::unlinkat(folder_.get(), name.c_str(), 0) != 0 && errno != ENOENT) {
      fail("remove", name);
    }
  }
  if (!clients.empty() && !flush_folder(folder_.get())) {
    fail("flush");
  }
}

}  // namespace rdmarpc::fs
