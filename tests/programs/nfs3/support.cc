#include "tests/programs/nfs3/support.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>
#include <thread>

#include "base/fd.h"
#include "base/log.h"

namespace rdmarpc::nfs3 {

std::ostream& operator<<(std::ostream& out, NfsStat status) {
  return out << "status " << static_cast<uint32_t>(status);
}

namespace test {
namespace {

constexpr int most_pauses = 12'000;

void succeed(NfsStat status, std::string_view action) {
  if (failed(status)) {
    throw Error(fmt::format("{}: {}", action, status_text(status)));
  }
}

uint16_t port_after(const std::string& output, std::string_view prefix) {
  return static_cast<uint16_t>(std::stoul(output.substr(output.find(prefix) + prefix.size())));
}

}  // namespace

void must(long result) {
  if (result < 0) {
    throw Error("a test's own system call failed: " + errno_text(errno));
  }
}

void write_file(const fs::path& path, std::string_view content, mode_t mode) {
  std::ofstream(path, std::ios::binary) << content;
  must(::chmod(path.c_str(), mode));
}

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void make_directory(const fs::path& path, mode_t mode) {
  must(::mkdir(path.c_str(), mode));
  must(::chmod(path.c_str(), mode));
}

struct stat status_of_file(const fs::path& path) {
  struct stat status{};
  must(::lstat(path.c_str(), &status));
  return status;
}

std::string snapshot(const fs::path& path) {
  const struct stat status = status_of_file(path);
  std::string result =
      fmt::format("{} {:o} {} {} {} {}.{} {}\n", path.string(), status.st_mode, status.st_nlink,
                  status.st_uid, status.st_gid, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                  S_ISREG(status.st_mode) ? std::hash<std::string>()(read_file(path)) : 0);
  if (S_ISDIR(status.st_mode)) {
    for (const fs::path& child : std::set<fs::path>(fs::directory_iterator(path), {})) {
      result += snapshot(child);
    }
  }
  return result;
}

Scratch::Scratch(const fs::path& parent) {
  std::string pattern = fs::canonical(parent) / "rdmarpc-nfs-XXXXXX";
  must(::mkdtemp(pattern.data()) == nullptr ? -1 : ::chmod(pattern.c_str(), 0777));
  base = pattern;
  make_directory(exported = base / "exported");
  make_directory(outside = base / "outside");
  make_directory(state = base / "state");
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(base, ignored);
}

Mode mode() {
  const char* chosen = std::getenv("RDMARPC_TEST_NFS");
  const std::string_view name = chosen == nullptr ? "kernel" : chosen;
  if (::geteuid() != 0 || name == "user") {
    return Mode::user;
  }
  return name == "index" ? Mode::index : Mode::kernel;
}

uid_t ordinary_uid() { return ::geteuid() == 0 ? 4242 : ::geteuid(); }

std::string unsquashed() { return mode() == Mode::user ? "all_squash" : "no_root_squash"; }

std::string mapped_file(const void* address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (std::stoull(line, nullptr, 16) == reinterpret_cast<uintptr_t>(address)) {
      return line.substr(std::min(line.find('/'), line.size()));
    }
  }
  return {};
}

bool can_mount() {
  static const bool can = ::unshare(CLONE_NEWNS) == 0 &&
                          ::mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
  return can;
}

Mount::Mount(fs::path where, const std::string& options) : where_(std::move(where)) {
  must(::mount("none", where_.c_str(), "tmpfs", 0, options.c_str()));
}

Mount::~Mount() { ::umount2(where_.c_str(), MNT_DETACH); }

Daemon::Daemon(const fs::path& state, const std::vector<Export>& exports,
               const std::vector<std::string>& flags, Mode how) {
  static int count = 0;
  log_ = state.parent_path() / fmt::format("daemon-{}.log", ++count);
  std::vector<std::string> words{
      "rdmarpcd", "--no-rpcbind",           "--admin=off", "--listen",    "tcp://127.0.0.1:0",
      "--listen", "rdma+tcp://127.0.0.1:0", "--allow",     "127.0.0.0/8", "--state-dir",
      state};
  words.insert(words.end(), flags.begin(), flags.end());
  for (const auto& [path, options] : exports) {
    const bool forces_index =
        how == Mode::index && options.find("backend=memory") == std::string::npos;
    words.insert(words.end(),
                 {"--export-with", path, options + (forces_index ? ",force_index" : "")});
  }
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

  // Opened first, since the user may have no way into the build directory.
  const char* path = std::getenv("RDMARPCD");
  const Fd program(::open(path == nullptr ? "cmd/rdmarpcd/rdmarpcd" : path, O_RDONLY | O_CLOEXEC));
  must(program.get());
  const Fd log(::open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  const bool drop = how == Mode::user && ::geteuid() == 0;
  const uid_t user = ordinary_uid();
  must(pid_ = ::fork());
  if (pid_ == 0) {
    ::dup2(log.get(), STDOUT_FILENO);
    ::dup2(log.get(), STDERR_FILENO);
    ::umask(077);  // Modes must come from the client alone.
    if (!drop || (::setgroups(0, nullptr) == 0 && ::setgid(user) == 0 && ::setuid(user) == 0)) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::fexecve(program.get(), argv.data(), environ);
    }
    ::_exit(127);
  }
  for (int pauses = 0; (output_ = read_file(log_)).find("\nready\n") == std::string::npos;) {
    if (::waitpid(pid_, nullptr, WNOHANG) != 0) {
      throw Error("rdmarpcd has exited: " + read_file(log_));
    }
    if (++pauses == most_pauses) {
      end();
      throw Error("rdmarpcd is not ready: " + output_);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  tcp_port_ = port_after(output_, " tcp://127.0.0.1:");
  rdma_port_ = port_after(output_, " rdma+tcp://127.0.0.1:");
}

void Daemon::end() {
  ::kill(pid_, SIGKILL);
  int status = 0;
  ::waitpid(pid_, &status, 0);
  // A sanitizer's finding in the daemon must fail the test.
  const std::string output = read_file(log_);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL ||
      output.find("Sanitizer") != std::string::npos) {
    std::cerr << "rdmarpcd failed:\n" << output;
    std::abort();
  }
}

Daemon::~Daemon() { end(); }

std::string Daemon::tcp_url() const { return fmt::format("tcp://127.0.0.1:{}", tcp_port_); }
std::string Daemon::rdma_url() const { return fmt::format("rdma+tcp://127.0.0.1:{}", rdma_port_); }

std::vector<std::string> Daemon::open_files() const {
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(fmt::format("/proc/{}/fd", pid_))) {
    std::error_code closed;
    paths.push_back(fs::read_symlink(entry, closed));
  }
  return paths;
}

Nfs::Nfs(const std::string& url, const ClientOptions& options) : client_(url, options) { as(0, 0); }

Nfs& Nfs::as(uint32_t uid, uint32_t gid, const std::vector<uint32_t>& groups) {
  AuthSys ids{.uid = uid, .gid = gid, .gid_count = static_cast<uint32_t>(groups.size())};
  std::ranges::copy(groups, ids.gids.begin());
  credential_ = Credential::sys(ids);
  return *this;
}

Nfs& Nfs::as_nobody_at_all() {
  credential_ = {};
  return *this;
}

bool Nfs::pause(int attempt) {
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return attempt < most_pauses;
}

NfsStat Nfs::mount_status(const std::string& path) { return once(proc::mnt, {path})->status; }

Handle Nfs::mount(const fs::path& path) {
  const auto result = once(proc::mnt, {path.string()});
  succeed(result->status, "MNT");
  return result->ok.handle;
}

Handle Nfs::find(Handle from, const fs::path& relative) {
  for (const fs::path& name : relative) {
    const auto result = call(proc::lookup, {from, name});
    succeed(result->status, "LOOKUP " + name.string());
    from = result->ok.handle;
  }
  return from;
}

Handle Nfs::create(const Handle& directory, const std::string& name, uint32_t mode) {
  const auto result =
      call(proc::create, {{directory, name}, CreateArguments::Mode::guarded, {.mode = mode}});
  succeed(result->status, "CREATE " + name);
  return result->ok.handle.value();
}

Attributes Nfs::attributes(const Handle& file) {
  const auto result = call(proc::getattr, file);
  succeed(result->status, "GETATTR");
  return result->ok;
}

std::string Nfs::read(const Handle& file) {
  const auto result = call(proc::read, {file, 0, max_transfer});
  succeed(result->status, "READ");
  return text(result->ok.data.bytes);
}

Result<WriteResults> Nfs::write(const Handle& file, std::string_view data, Stable stable,
                                uint64_t offset) {
  return call(proc::write,
              {file, offset, static_cast<uint32_t>(data.size()), stable, {bytes(data)}});
}

std::vector<NfsStat> Nfs::try_changes(const Handle& directory, const Handle& file) {
  const Where fresh{directory, "fresh"};
  const std::set<NfsStat> statuses{
      write(file, "changed")->status,
      status(proc::setattr, {file, {.size = 0}}),
      status(proc::create, {fresh}),
      status(proc::create, {.where = {directory, "file"}, .attributes = {.size = 0}}),
      status(proc::mkdir, {fresh}),
      status(proc::symlink, {fresh, {}, {bytes("file")}}),
      status(proc::mknod, {fresh}),
      status(proc::remove, {directory, "file"}),
      status(proc::rmdir, {directory, "empty"}),
      status(proc::rename, {{directory, "file"}, fresh}),
      status(proc::link, {file, fresh}),
  };
  return {statuses.begin(), statuses.end()};
}

}  // namespace test
}  // namespace rdmarpc::nfs3
