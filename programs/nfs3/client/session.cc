#include "programs/nfs3/client/session.h"

#include <charconv>
#include <random>
#include <thread>

#include "base/log.h"
#include "programs/nfs3/mount_protocol.h"

namespace rdmarpc::nfs3 {
namespace {

using namespace std::chrono_literals;

struct RpcbindQuery {
  uint32_t program;
  uint32_t version;
  std::string netid;
  std::string address{};
  std::string owner{};
};

constexpr uint16_t rpcbind_port = 111;
constexpr Procedure<RpcbindQuery, xdr::Bounded<std::string, 256>> getaddr{100000, 3, 3, "GETADDR"};
constexpr auto mount_null = proc::mounting<xdr::Void, xdr::Void>(0, "NULL", 0);

AccessOptions completed(AccessOptions options) {
  if (options.client.credential.flavor == AuthFlavor::none) {
    options.client.credential = Credential::of_process();
  }
  options.depth = std::max(options.depth, 1U);
  return options;
}

// A universal address ends with the two bytes of its port. 0 if this is none.
uint16_t port_of(std::string_view address) {
  unsigned port = 0;
  for (const int shift : {0, 8}) {
    const size_t dot = address.rfind('.');
    uint8_t byte = 0;
    if (dot == std::string_view::npos ||
        std::from_chars(address.data() + dot + 1, address.data() + address.size(), byte).ec !=
            std::errc{}) {
      return 0;
    }
    port |= unsigned{byte} << shift;
    address = address.substr(0, dot);
  }
  return static_cast<uint16_t>(port);
}

}  // namespace

Session::Session(const Url& url, const AccessOptions& options)
    : url_(url),
      names_(split_path(url.path)),
      options_(completed(options)),
      next_xid_(std::random_device()()),
      client_(Url{url.scheme, url.host, url.port, ""}.to_string(), options_.client) {}

void Session::fail(std::string_view action, std::string_view cause) const {
  throw Error(fmt::format("cannot {} {}: {}", action, url_.to_string(), cause));
}

void Session::require(std::string_view action, NfsStat status) const {
  if (status == NfsStat::acces && ::geteuid() == 0) {
    fail(action, status_text(status) + "; if the export squashes root, run as another user");
  }
  if (failed(status)) {
    fail(action, status_text(status));
  }
}

CallOptions Session::call_options(std::optional<size_t> max_bulk) {
  return {.timeout = options_.timeout, .max_bulk = max_bulk, .xid = next_xid_++};
}

void Session::lose_patience() {
  options_.timeout = std::min<std::chrono::milliseconds>(options_.timeout, 2s);
}

bool Session::pause(Retry& retry, const Status& status) {
  const bool passing = status.ok() || status.code == Status::Code::connection_lost ||
                       status.code == Status::Code::cannot_connect;
  if (!passing || std::chrono::steady_clock::now() + retry.delay > retry.start + options_.timeout) {
    if (!status.ok()) {
      fail("use", status.message());
    }
    return false;
  }
  // A call that may have run keeps its xid, for the reply cache. One that was put off must not.
  if (status.ok()) {
    retry.options.xid = next_xid_++;
  }
  std::this_thread::sleep_for(retry.delay);
  retry.delay = std::min<std::chrono::milliseconds>(retry.delay * 2, 500ms);
  return true;
}

uint16_t Session::ask_rpcbind() const {
  std::string cause = "its rpcbind knows no MOUNT version 3";
  try {
    const Client rpcbind(Url{"tcp", url_.host, rpcbind_port, ""}.to_string());
    const char* netid = url_.host.find(':') == std::string::npos ? "tcp" : "tcp6";
    auto result =
        rpcbind.call(getaddr, {mount_program, mount_version, netid}, {.timeout = options_.timeout});
    if (const uint16_t port = port_of(result.value().value); port != 0) {
      return port;
    }
  } catch (const Error&) {
    cause = "it has no MOUNT on that port and its rpcbind does not answer";
  }
  fail("mount", cause + "; check that it exports something, or give the port of MOUNT");
}

const Client& Session::mount_client() {
  if (!mount_client_) {
    if (!options_.mount_port) {
      const Status status = client_.call(mount_null, {}, call_options()).status();
      if (status.ok()) {
        return client_;
      }
      if (status.code == Status::Code::timed_out || status.code == Status::Code::cannot_connect) {
        fail("mount", status.message());
      }
    }
    const uint16_t port = options_.mount_port ? *options_.mount_port : ask_rpcbind();
    mount_client_ =
        std::make_unique<Client>(Url{"tcp", url_.host, port, ""}.to_string(), options_.client);
  }
  return *mount_client_;
}

std::vector<std::string> Session::exports() {
  const auto result = mount_client().call(proc::exports, {}, call_options());
  if (!result) {
    fail("list the exports of", result.status().message());
  }
  std::vector<std::string> paths;
  paths.reserve(result->items.size());
  for (const ExportEntry& entry : result->items) {
    paths.push_back(entry.path);
  }
  return paths;
}

Handle Session::mount(const std::string& path) {
  const Client& mounter = mount_client();
  const auto result = mounter.call(proc::mnt, {path}, call_options());
  if (!result) {
    fail("mount", result.status().message());
  }
  if (result->status == NfsStat::acces) {
    fail("mount", fmt::format("the server refuses {}; the export must allow this address and ports "
                              "that are not reserved ('insecure')",
                              escaped(path)));
  }
  require("mount", result->status);
  // The handle stays good, and the server's list of mounts stays clean however we end.
  mounter.call(proc::umnt, {path}, call_options());
  return result->ok.handle;
}

Attributes Session::attributes(const Handle& file) {
  return call("examine", proc::getattr, file)->ok;
}

std::optional<RemoteFile> Session::lookup(const Handle& directory, const std::string& name) {
  const auto result = attempt(proc::lookup, {directory, name});
  if (result->status == NfsStat::noent) {
    return std::nullopt;
  }
  require("find", result->status);
  const Found& found = result->ok;
  return RemoteFile{found.handle, found.attributes ? *found.attributes : attributes(found.handle)};
}

std::optional<RemoteFile> Session::resolve(std::optional<RemoteFile>& parent) {
  std::optional<std::string> holder;
  size_t depth = 0;
  std::string all;
  for (const std::string& path : exports()) {
    all += (all.empty() ? "" : ", ") + escaped(path);
    if (const auto names = split_path(path); is_prefix(names, names_) && names.size() >= depth) {
      holder = path;
      depth = names.size();
    }
  }
  if (!holder) {
    fail("find", all.empty() ? "the server exports nothing"
                             : "no export holds that path; the server exports " + all);
  }
  const Handle root = mount(*holder);
  std::optional<RemoteFile> file = RemoteFile{root, attributes(root)};
  for (; depth < names_.size(); ++depth) {
    require("find", file ? NfsStat::ok : NfsStat::noent);
    if (file->attributes.type == FileType::link) {
      fail("find", fmt::format("{} is a symbolic link; give the path that it leads to",
                               escaped(names_[depth - 1])));
    }
    parent = file;
    file = lookup(parent->handle, names_[depth]);
  }
  return file;
}

RemoteFile Session::resolve() {
  std::optional<RemoteFile> parent;
  const std::optional<RemoteFile> file = resolve(parent);
  require("find", file ? NfsStat::ok : NfsStat::noent);
  return *file;
}

}  // namespace rdmarpc::nfs3
