#include <algorithm>

#include "base/log.h"
#include "cmd/rdmarpc/doctor/doctor.h"
#include "programs/nfs3/client/remote.h"
#include "programs/nfs3/mount_protocol.h"
#include "rdmarpc/transport_traits.h"
#include "xprt/net/socket.h"

namespace rdmarpc::cmd {
namespace {

using nfs3::nfs_tcp_port;
using nfs3::NfsStat;

/// A smaller READ may pass where large packets or bursts are dropped.
constexpr uint32_t conclusive_read_size = 64 << 10;
constexpr size_t most_files_tried = 16;

std::string without_fix(std::string_view message) {
  return std::string(message.substr(0, message.find("; ")));
}

/// Advises on a refusal by the server, which shows that the network is not at fault.
const char* fix_for_refusal(NfsStat status) {
  switch (status) {
    case NfsStat::noent:
    case NfsStat::notdir:
      return "check the path with 'rdmarpc ls'";
    case NfsStat::acces:
      return "check the file's mode, and that the export allows this address and this user";
    case NfsStat::perm:
      return "run this as root, since a 'secure' export wants a reserved port";
    case NfsStat::stale:
    case NfsStat::badhandle:
      return "check that the same server has MOUNT and NFS, and that it still exports the path";
    default:
      return "check the server's log and its disk";
  }
}

class Examination {
 public:
  Examination(Checkup& checkup, Url url, nfs3::AccessOptions options)
      : checkup_(checkup), url_(std::move(url)), options_(std::move(options)) {
    options_.client.credential = Credential::of_process();
    options_.client.transport.reserved_port = true;
  }

  void run() {
    try {
      mount();
      connect();
      if (fix_for_port_ != nullptr) {
        begin("GETATTR", fix_for_port_);
        throw Error("it cannot be tried, since MOUNT gave no handle");
      }
      read(find());
      examine_locks(checkup_, url_.host, mountpoint_.root, options_);
      examine_version4(checkup_, url_, options_);
    } catch (const nfs3::Failure& failure) {
      checkup_.fail(failure.reason(),
                    nfs3::failed(failure.status()) ? fix_for_refusal(failure.status()) : fix_);
    } catch (const Error& error) {
      checkup_.fail(error.what(), fix_);
    }
  }

 private:
  struct NamedFile {
    std::string name;
    nfs3::RemoteFile file;
  };

  void begin(const char* step, const char* fix) {
    checkup_.begin(step);
    fix_ = fix;
  }

  Url on_tcp(uint16_t port) const { return {"tcp", url_.host, port, ""}; }
  Url nfs_url() const { return {url_.scheme, url_.host, url_.port, ""}; }

  /// Lists where MOUNT may be. The kernel's client asks rpcbind and uses TCP, so that comes first.
  std::vector<Url> places_for_mount() {
    if (options_.mount_port) {
      return {on_tcp(*options_.mount_port)};
    }
    try {
      const uint16_t port = nfs3::ask_rpcbind(url_.host, options_.client, options_.timeout);
      if (port != 0) {
        return {on_tcp(port)};
      }
      rpcbind_failure_ = "it knows no MOUNT version 3";
    } catch (const Error& error) {
      rpcbind_failure_ = without_fix(error.what());
    }
    if (!transport_traits(url_.scheme).is_rdma) {
      return {nfs_url()};
    }
    return {on_tcp(nfs_tcp_port), nfs_url()};
  }

  Url reach_mount(std::optional<Client>& server) {
    std::string causes;
    for (const Url& place : places_for_mount()) {
      checkup_.begin("MOUNT");
      causes += causes.empty() ? "" : ", and ";
      try {
        server.emplace(place.to_string(), options_.client);
        const Status status = nfs3::probe_mount(*server, options_.timeout);
        if (status.ok()) {
          return place;
        }
        causes += fmt::format("{}: {}", place.to_string(), without_fix(status.message()));
      } catch (const Error& error) {
        causes += without_fix(error.what());
      }
    }
    throw Error(fmt::format(
        "{}{}; check that the server runs and allows this address, that no firewall is in the "
        "way, and that rpcbind or --mount-port gives the port of MOUNT",
        causes, rpcbind_failure_.empty() ? "" : " (rpcbind: " + rpcbind_failure_ + ")"));
  }

  /// Without a reserved port a refusal proves nothing: the kernel's client might get further.
  void note_refusal(const Url& place, const std::string& refusal) {
    const bool can_use_reserved_port = transport_traits(place.scheme).uses_tcp_sockets;
    if (can_use_reserved_port && xprt::may_take_reserved_port()) {
      throw Error(refusal + "; the export must allow this address");
    }
    fix_for_port_ = can_use_reserved_port
                        ? "run this as root, since a 'secure' export wants a reserved port"
                        : "a 'secure' export wants MOUNT on TCP, so give the server a tcp:// "
                          "listener and run this as root with its port as --mount-port";
    checkup_.warn(refusal + " to a port that is not reserved", fix_for_port_);
  }

  void mount() {
    begin("MOUNT", "check the server's log, and that the exported file system is not stuck");
    std::optional<Client> server;
    const Url place = reach_mount(server);
    checkup_.begin("MOUNT");
    if (url_.path.empty()) {
      const std::vector<std::string> exports = nfs3::exports_of(*server, options_.timeout);
      url_.path = exports.empty() ? "/" : exports.front();
    }
    try {
      mountpoint_ = nfs3::mount_holder(*server, url_.path, options_.timeout);
    } catch (const Error& error) {
      if (error.cause() != EACCES) {
        throw;
      }
      note_refusal(place, without_fix(error.what()));
      return;
    }
    checkup_.ok(fmt::format("{} from {}", escaped(mountpoint_.path), place.to_string()));
    if (transport_traits(place.scheme).is_rdma) {
      checkup_.warn(
          "it was not found on TCP, where the kernel's client needs it; give the server a tcp:// "
          "listener, or if it has one give its port as --mount-port and as mountport=");
    } else if (!rpcbind_failure_.empty()) {
      checkup_.warn(fmt::format("rpcbind: {}; mount with port=PORT,mountproto=tcp,mountport={}",
                                rpcbind_failure_, place.port.value_or(nfs_tcp_port)));
    }
  }

  void connect() {
    begin("connect",
          "check that an NFSv3 server listens there and is not stuck, and run 'rdmarpc doctor' on "
          "both machines");
    try {
      options_.paths = {{nfs_url().to_string(), options_.client.source}};
      remote_.emplace(url_, options_);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      // The text is compared, since a listener that rejects this client gives the same errno.
      if (transport_traits(url_.scheme).is_rdma &&
          message.ends_with(xprt::connect_error_text(ECONNREFUSED))) {
        throw Error(fmt::format("{} (rdmarpcd: --listen; the kernel's server: rdma=y in nfs.conf)",
                                message));
      }
      throw;
    }
    remote_->caller().call(nfs3::proc::null, {}, remote_->call_options()).value();
    checkup_.ok(nfs_url().to_string() + " answers NFS version 3");
  }

  nfs3::RemoteFile find() {
    begin("GETATTR",
          "the server answers but not from this export, so check its log, and that the exported "
          "file system is not stuck");
    const nfs3::Attributes root = remote_->attributes(mountpoint_.root);
    read_size_ = remote_->piece_size(mountpoint_.root, &nfs3::FsInfo::read_max);
    checkup_.ok(fmt::format("{} has mode {:o} and owner {}:{}", escaped(mountpoint_.path),
                            root.mode & 07777, root.uid, root.gid));
    if (remote_->names() == nfs3::split_path(mountpoint_.path)) {
      return {mountpoint_.root, root};
    }
    checkup_.begin("LOOKUP");
    const nfs3::RemoteFile file = remote_->resolve(mountpoint_);
    checkup_.ok(escaped(url_.path));
    return file;
  }

  /// Returns the largest files in the first page of the directory's listing.
  std::vector<NamedFile> files_in(const nfs3::Handle& directory) {
    begin("READDIR",
          "check that the server's disk is not stuck, or give the path of a file, which needs no "
          "listing");
    const auto size = static_cast<uint32_t>(
        std::min<size_t>(nfs3::max_listing, options_.client.transport.max_payload));
    const auto page = remote_->attempt(
        nfs3::proc::readdirplus, {.directory = directory, .dircount = size, .maxcount = size});
    if (page->status != NfsStat::acces && page->status != NfsStat::notsupp) {
      remote_->require("list", page->status);
    }
    std::vector<NamedFile> files;
    for (const nfs3::EntryPlus& plus : page->ok.entries.items) {
      if (plus.handle && plus.attributes && is_readable_kind(*plus.attributes)) {
        files.push_back({plus.entry.name, {*plus.handle, *plus.attributes}});
      }
    }
    std::ranges::sort(files, std::greater(),
                      [](const NamedFile& each) { return each.file.attributes.size; });
    files.resize(std::min(files.size(), most_files_tried));
    return files;
  }

  static bool is_readable_kind(const nfs3::Attributes& attributes) {
    return attributes.type == nfs3::FileType::regular && attributes.size != 0;
  }

  void read(const nfs3::RemoteFile& target) {
    constexpr const char* name_another = "give the path of a readable file of 1 MiB or more";
    const bool chosen = is_readable_kind(target.attributes);
    std::vector<NamedFile> files;
    if (chosen) {
      files.push_back({url_.path, target});
    } else if (target.attributes.type == nfs3::FileType::directory) {
      files = files_in(target.handle);
    }
    begin("READ",
          "small calls pass and large ones do not, so check that the MTU is the same all the way, "
          "that a RoCE network has flow control, and that the server's disk is not stuck");
    for (const NamedFile& each : files) {
      checkup_.begin("READ");
      const auto result =
          remote_->attempt(nfs3::proc::read, {each.file.handle, 0, read_size_}, read_size_);
      if (!chosen && result->status == NfsStat::acces) {
        continue;
      }
      remote_->require("read", result->status);
      const size_t size = result->ok.data.bytes.size();
      if (size == 0 || size > read_size_ || size != result->ok.count) {
        throw Error("the reply is empty or disagrees with itself; check the server's log");
      }
      if (size < std::min(conclusive_read_size, read_size_)) {
        checkup_.warn(fmt::format("only {} could be tried", size_text(size)), name_another);
      } else {
        checkup_.ok(fmt::format("{} of {}", size_text(size), escaped(each.name)));
      }
      return;
    }
    checkup_.warn("not tried, for want of a file with data that this user may read", name_another);
  }

  Checkup& checkup_;
  Url url_;
  nfs3::AccessOptions options_;
  /// This advice is shown if the current step fails without advice of its own.
  const char* fix_ = "";
  /// This says why rpcbind was of no help.
  std::string rpcbind_failure_;
  /// This is set if MOUNT refused, perhaps for want of a reserved port.
  const char* fix_for_port_ = nullptr;
  nfs3::Mountpoint mountpoint_;
  /// No READ asks for more than this.
  uint32_t read_size_ = 0;
  std::optional<nfs3::Remote> remote_;
};

}  // namespace

void examine_server(Checkup& checkup, const Url& url, const nfs3::AccessOptions& options) {
  Examination(checkup, url, options).run();
}

}  // namespace rdmarpc::cmd
