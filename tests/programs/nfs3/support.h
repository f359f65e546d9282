// What the NFS suites share: scratch directories, a daemon to kill, and a client for single calls.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "programs/nfs3/mount_protocol.h"
#include "rdmarpc/client.h"
#include "tests/programs/nfs3/service_names.h"

namespace rdmarpc::nfs3 {

std::ostream& operator<<(std::ostream& out, NfsStat status);

namespace test {

namespace fs = std::filesystem;

void write_file(const fs::path& path, std::string_view content, mode_t mode = 0666);
std::string read_file(const fs::path& path);
void make_directory(const fs::path& path, mode_t mode = 0777);
struct stat status_of_file(const fs::path& path);
/// Every name below `path` with its type, mode, owner, times and content, to show that none
/// changed.
std::string snapshot(const fs::path& path);
/// The file whose mapping starts at this address.
std::string mapped_file(const void* address);
/// Throws if a system call has failed.
void must(long result);

inline Bytes bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string text(Bytes data) {
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

/// A temporary directory with `exported`, `outside` and `state` in it, all open to everyone.
struct Scratch {
  explicit Scratch(const fs::path& parent = fs::temp_directory_path());
  ~Scratch();

  fs::path base;
  fs::path exported;
  fs::path outside;
  fs::path state;
};

/// How the daemon runs, from RDMARPC_TEST_NFS: as root with `kernel` handles or with the `index`,
/// or as an ordinary `user`, which is the only way when the tests are not run as root.
enum class Mode { kernel, index, user };
Mode mode();
/// Whose files a daemon in Mode::user makes.
uid_t ordinary_uid();

/// The export option that gives a client's root all that the daemon can do.
std::string unsquashed();

/// Whether this process has a mount namespace of its own to mount in. Call before starting threads.
bool can_mount();

/// Leaves this process all of its rights in an export of its own.
inline Squash own_squash() { return ::geteuid() == 0 ? Squash::none : Squash::all; }

inline void add_export(Service& service, ExportOptions options) {
  std::vector<ExportOptions> all = service.exports();
  all.push_back(std::move(options));
  service.prepare_exports(std::move(all))();
}

/// A tmpfs, for as long as it lives.
class Mount {
 public:
  explicit Mount(fs::path where, const std::string& options = "size=16m");
  ~Mount();

 private:
  fs::path where_;
};

/// A running rdmarpcd.
class Daemon {
 public:
  struct Export {
    fs::path path;
    std::string options = unsquashed();
  };

  Daemon(const fs::path& state, const std::vector<Export>& exports,
         const std::vector<std::string>& flags = {}, Mode how = mode());
  /// Kills it without warning.
  ~Daemon();

  pid_t pid() const { return pid_; }
  uint16_t tcp_port() const { return tcp_port_; }
  std::string tcp_url() const;
  std::string rdma_url() const;
  const std::string& start_up_output() const { return output_; }
  /// All that it has printed and logged by now.
  std::string output() const { return read_file(log_); }
  /// What its descriptors lead to.
  std::vector<std::string> open_files() const;

 private:
  void end();

  fs::path log_;
  pid_t pid_ = -1;
  std::string output_;
  uint16_t tcp_port_ = 0;
  uint16_t rdma_port_ = 0;
};

/// Makes single calls. Only a failure of RPC itself throws, unless a function says otherwise.
class Nfs {
 public:
  explicit Nfs(const std::string& url, const ClientOptions& options = {});

  /// Later calls claim these ids. At first they claim root's.
  Nfs& as(uint32_t uid, uint32_t gid, const std::vector<uint32_t>& groups = {});
  Nfs& as_nobody_at_all();
  const Client& client() const { return client_; }

  template <class A, class R>
  Result<R> once(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments = {}) {
    Result<R> result = client_.call(procedure, arguments, {.credential = &credential_});
    result.value();
    return result;
  }

  /// Tries again on JUKEBOX, as any client would.
  template <class A, class R>
  Result<R> call(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments) {
    for (int attempt = 0;; ++attempt) {
      Result<R> result = once(procedure, arguments);
      if (result->status != NfsStat::jukebox || !pause(attempt)) {
        return result;
      }
    }
  }

  template <class A, class R>
  NfsStat status(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments) {
    return call(procedure, arguments)->status;
  }

  // These throw unless they succeed.
  Handle mount(const fs::path& path);
  Handle find(Handle from, const fs::path& relative);
  Handle create(const Handle& directory, const std::string& name, uint32_t mode = 0666);
  Attributes attributes(const Handle& file);
  std::string read(const Handle& file);

  Result<WriteResults> write(const Handle& file, std::string_view data,
                             Stable stable = Stable::unstable, uint64_t offset = 0);
  NfsStat mount_status(const std::string& path);

  /// Tries every procedure that changes something, on a directory that holds a file `file` and an
  /// empty directory `empty`. Gives the distinct statuses.
  std::vector<NfsStat> try_changes(const Handle& directory, const Handle& file);

 private:
  static bool pause(int attempt);

  Client client_;
  Credential credential_;
};

}  // namespace test
}  // namespace rdmarpc::nfs3
