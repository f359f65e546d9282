// An NFS server in memory, with one directory, whose answers a test can bend or lose.
#pragma once

#include <map>

#include "rpc/session_protocol.h"
#include "tests/programs/nfs3/copies.h"

namespace rdmarpc::nfs3::test {

/// Handlers run under `mutex`. Between copies a test may use the members through locked().
class OddServer {
 public:
  struct File {
    std::string content;
    std::string committed{};
    uint32_t changes = 0;
  };

  struct State {
    /// A handle is an index of this. Entry 0 stands for the directory.
    std::vector<File> files{1};
    std::map<std::string, size_t> names{};
    uint64_t verifier = 1;
    std::vector<AuthFlavor> flavors{AuthFlavor::sys};

    /// The most that one READ or WRITE moves.
    uint32_t most = 4096;
    /// Bytes at the end of a file that its size leaves out.
    size_t hidden = 0;
    /// A status that takes the place of running the call.
    std::function<NfsStat(std::string_view procedure)> before{};
    /// True to close the connection in place of answering a call that has run.
    std::function<bool(std::string_view procedure)> after{};
    /// The entries after a cookie.
    std::function<Page<Entry>(uint64_t cookie)> listing{};

    void store(const std::string& name, const std::string& content) {
      names[name] = files.size();
      files.push_back({content, content});
    }

    void restart() {
      ++verifier;
      for (File& file : files) {
        file.content = file.committed;
      }
    }
  };

  /// A `foreign` one knows nothing of sessions.
  explicit OddServer(bool foreign = true) {
    add_mount();
    add_data();
    add_names();
    server_.add(std::move(nfs_));
    if (foreign) {
      server_.remove(rpc::session::program, rpc::session::version);
    }
    url_ = server_.listen("rdma+tcp://127.0.0.1:0");
    tcp_url_ = server_.listen("tcp://127.0.0.1:0");
  }

  Url at(const std::string& path) const { return Url::parse(url_.to_string() + path); }
  std::vector<Path> both_paths() const {
    return {{url_.to_string()}, {.url = tcp_url_.to_string(), .priority = 0}};
  }

  /// `server.locked()->member`, for the length of the expression.
  auto locked() {
    struct Locked {
      std::unique_lock<std::mutex> lock;
      State* state;
      State* operator->() const { return state; }
    };
    return Locked{std::unique_lock(mutex_), &state_};
  }

  /// For hooks, which hold the lock already.
  State& state() { return state_; }

  /// Each name with its content, as a crash would leave them.
  std::map<std::string, std::string> on_disk() {
    const std::lock_guard lock(mutex_);
    std::map<std::string, std::string> all;
    for (const auto& [name, index] : state_.names) {
      all[name] = state_.files[index].committed;
    }
    return all;
  }

 private:
  static Handle handle_of(size_t index) { return {{std::byte(index), std::byte(index >> 8)}, 2}; }
  File& file(const Handle& handle) {
    return state_.files.at(size_t(handle.data[0]) | size_t(handle.data[1]) << 8);
  }

  // As idempotent, so that no reply cache hides a second run.
  template <class A, class R, class Run>
  void add(Procedure<A, R> procedure, Run run) {
    procedure.idempotent = true;
    nfs_.add(procedure, [this, run, name = procedure.name](Call call, const A& arguments) {
      const std::lock_guard lock(mutex_);
      R results{.status = state_.before ? state_.before(name) : NfsStat::ok};
      if (!failed(results.status)) {
        run(arguments, results);
      }
      if (state_.after && state_.after(name)) {
        call.close_connection("the test loses the reply");
      } else {
        call.reply(results);
      }
    });
  }

  void add_mount() {
    Program mount("mount", mount_program, mount_version);
    mount.add(proc::exports, [](xdr::Void) { return xdr::List<ExportEntry>{{{"/"}}}; });
    mount.add(proc::mnt, [this](const MountPath&) {
      return MountResults{.ok = {handle_of(0), locked()->flavors}};
    });
    server_.add(std::move(mount));
  }

  void add_data() {
    add(proc::fsinfo,
        [](auto&, auto& results) { results.ok = {.read_max = 4096, .write_max = 4096}; });
    add(proc::access, [](auto&, auto& results) { results.ok = AccessArguments::modify; });
    add(proc::setattr, [](auto&, auto&) {});
    add(proc::getattr, [this](const Handle& handle, GetattrResults& results) {
      const std::string& content = file(handle).content;
      results.ok = {.type = handle == handle_of(0) ? FileType::directory : FileType::regular,
                    .mode = 0644,
                    .size = content.size() - std::min(state_.hidden, content.size()),
                    .ctime = {file(handle).changes}};
    });
    add(proc::read, [this](const Range& range, ReadResults& results) {
      const Bytes all = bytes(file(range.file).content);
      const Bytes rest = all.subspan(std::min(range.offset, all.size()));
      const auto count = uint32_t(std::min<size_t>({range.count, state_.most, rest.size()}));
      results.ok = {count, count == rest.size(), {rest.first(count)}};
    });
    add(proc::write, [this](const WriteArguments& arguments, WriteResults& results) {
      std::string& content = file(arguments.file).content;
      const uint32_t count = std::min(arguments.count, state_.most);
      content.resize(std::max(content.size(), arguments.offset + count));
      content.replace(arguments.offset, count, text(arguments.data.bytes.first(count)));
      results.ok = {count, Stable::unstable, state_.verifier};
    });
    add(proc::commit, [this](const Range& range, CommitResults& results) {
      file(range.file).committed = file(range.file).content;
      results.ok = state_.verifier;
    });
  }

  // None gives the attributes or handles that it may leave out.
  void add_names() {
    add(proc::lookup, [this](const Where& where, LookupResults& results) {
      const auto found = state_.names.find(where.name);
      results.status = found == state_.names.end() ? NfsStat::noent : NfsStat::ok;
      results.ok.handle = handle_of(failed(results.status) ? 0 : found->second);
    });
    add(proc::create, [this](const CreateArguments& arguments, CreateResults& results) {
      if (!state_.names.contains(arguments.where.name)) {
        state_.store(arguments.where.name, "");
      } else if (arguments.mode != CreateArguments::Mode::unchecked) {
        results.status = NfsStat::exist;
      }
    });
    add(proc::remove, [this](const Where& where, WccResults& results) {
      results.status = state_.names.erase(where.name) == 0 ? NfsStat::noent : NfsStat::ok;
    });
    add(proc::rename, [this](const RenameArguments& arguments, RenameResults& results) {
      if (const auto entry = state_.names.extract(arguments.from.name)) {
        state_.names[arguments.to.name] = entry.mapped();
      } else {
        results.status = NfsStat::noent;
      }
    });
    add(proc::readdirplus, [](auto&, auto& results) { results.status = NfsStat::notsupp; });
    add(proc::readdir, [this](const ReaddirArguments& arguments, ReaddirResults& results) {
      results.ok = state_.listing(arguments.cookie);
    });
  }

  std::mutex mutex_;
  State state_;
  Program nfs_{"nfs", nfs_program, nfs_version};
  Url url_;
  Url tcp_url_;
  Server server_{{.shards = 1}};
};

}  // namespace rdmarpc::nfs3::test
