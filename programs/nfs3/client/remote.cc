#include "programs/nfs3/client/remote.h"

#include <algorithm>
#include <random>
#include <thread>

#include "base/log.h"
#include "programs/nfs3/mount_protocol.h"
#include "xprt/net/socket.h"

namespace rdmarpc::nfs3 {
namespace {

using namespace std::chrono_literals;

AccessOptions completed(AccessOptions options, const Url& url) {
  if (options.client.credential.flavor == AuthFlavor::none) {
    options.client.credential = Credential::of_process();
  }
  options.client.transport.reserved_port = true;
  options.depth = std::max(options.depth, 1U);
  if (options.paths.empty()) {
    options.paths = {{Url{url.scheme, url.host, url.port, ""}.to_string(), options.client.source}};
  }
  options.session.transport = options.client.transport;
  options.session.credential = options.client.credential;
  return options;
}

ClientOptions options_along(const Path& path, ClientOptions options) {
  options.source = path.source;
  return options;
}

bool is_on_device(const Path& path) {
  return transport_traits(Url::parse(path.url).scheme).is_on_device();
}

}  // namespace

Remote::Remote(const Url& url, const AccessOptions& options)
    : url_(url), names_(split_path(url.path)), options_(completed(options, url)) {
  connection_->next_xid = std::random_device()();
  if (options_.paths.size() == 1) {
    connection_->client.emplace(options_.paths[0].url,
                                options_along(options_.paths[0], options_.client));
    return;
  }
  connection_->session.emplace(options_.paths, options_.session);
  for (const PathStatus& path : connection_->session->paths()) {
    if (path.connections_up == 0 && path.failures == 0 && options_.session.on_path_change) {
      options_.session.on_path_change(path);
    }
  }
}

const Caller& Remote::caller() const {
  const std::optional<Session>& session = connection_->session;
  return session ? static_cast<const Caller&>(*session) : *connection_->client;
}

void Remote::set_path(const std::string& path) {
  url_.path = path;
  names_ = split_path(path);
}

Remote Remote::at(const std::string& path) const {
  Remote other = *this;
  other.set_path(path);
  return other;
}

std::string Remote::context_of(std::string_view action) const {
  return fmt::format("cannot {} {}: ", action, escaped(url_.to_string()));
}

void Remote::fail(std::string_view action, std::string_view cause, NfsStat status) const {
  throw Failure(context_of(action), cause, status);
}

void Remote::fail(std::string_view action, const Status& status) const {
  const auto is_up = [](const PathStatus& path) { return path.connections_up != 0; };
  const bool cut_off =
      connection_->session && std::ranges::none_of(connection_->session->paths(), is_up);
  throw Unreachable(context_of(action),
                    status.message() + (cut_off ? "; every path is down, so check the server" : ""),
                    NfsStat::ok);
}

void Remote::require(std::string_view action, NfsStat status) const {
  if (status == NfsStat::acces && ::geteuid() == 0) {
    fail(action, status_text(status) + "; if the export squashes root, run as another user",
         status);
  }
  if ((status == NfsStat::perm || (status == NfsStat::acces && is_anonymous_)) &&
      !xprt::may_take_reserved_port()) {
    fail(action, status_text(status) + "; check the export: " + reserved_port_advice(), status);
  }
  if (status == NfsStat::jukebox) {
    throw Unreachable(context_of(action), status_text(status), status);
  }
  if (failed(status)) {
    fail(action, status_text(status), status);
  }
}

CallOptions Remote::call_options(std::optional<size_t> max_bulk) {
  return {.timeout = options_.timeout,
          .max_bulk = max_bulk,
          .xid = connection_->next_xid++,
          .resend = true};
}

void Remote::shorten_timeout() {
  options_.timeout = std::min<std::chrono::milliseconds>(options_.timeout, 2s);
  on_pause_ = nullptr;
}

bool Remote::pause(Retry& retry, const Status& status) {
  const bool passing = status.ok() || status.code == Status::Code::connection_lost ||
                       status.code == Status::Code::cannot_connect;
  const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
      retry.start + options_.timeout - retry.delay - std::chrono::steady_clock::now());
  if (!passing || left <= 0ms) {
    if (!status.ok()) {
      fail("use", status);
    }
    return false;
  }
  if (on_pause_) {
    on_pause_();
  }
  // A call that may have run keeps its xid, for the reply cache. A call that got JUKEBOX needs a
  // new xid.
  if (status.ok()) {
    retry.options.xid = connection_->next_xid++;
  }
  // The last try still gets time to report the real cause.
  retry.options.timeout = std::min(options_.timeout, left + 1s);
  std::this_thread::sleep_for(retry.delay);
  retry.delay = std::min<std::chrono::milliseconds>(retry.delay * 2, 500ms);
  return true;
}

std::vector<Path> Remote::paths_up() const {
  if (!connection_->session) {
    return options_.paths;
  }
  std::vector<Path> paths;
  for (const PathStatus& each : connection_->session->paths()) {
    if (each.connections_up != 0) {
      paths.push_back(each.path);
    }
  }
  return paths;
}

void Remote::connect_to_mount(const Path& path) {
  constexpr const char* fix = "; check that it exports something, or give the port of MOUNT";
  const std::string host = Url::parse(path.url).host;
  const ClientOptions options = options_along(path, options_.client);
  uint16_t port = 0;
  try {
    port =
        options_.mount_port ? *options_.mount_port : ask_rpcbind(host, options, options_.timeout);
  } catch (const Error&) {
    throw Error(fmt::format("it has no MOUNT on that port and its rpcbind does not answer{}", fix));
  }
  if (port == 0) {
    throw Error(fmt::format("its rpcbind knows no MOUNT version 3{}", fix));
  }
  mount_client_ = std::make_shared<Client>(Url{"tcp", host, port, ""}.to_string(), options);
}

const Caller& Remote::mount_server() {
  if (mount_client_) {
    return *mount_client_;
  }
  if (!options_.mount_port) {
    const Status status = probe_mount(caller(), options_.timeout);
    if (status.ok()) {
      return caller();
    }
    if (status.auth == AuthStat::badcred) {
      fail("mount", "the server refuses this host; an export must allow its address");
    }
    if (status.code == Status::Code::timed_out || status.code == Status::Code::cannot_connect) {
      fail("mount", status);
    }
  }
  std::string cause = "every path is down; check the server";
  for (const Path& path : paths_up()) {
    try {
      connect_to_mount(path);
      return *mount_client_;
    } catch (const Error& error) {
      cause = error.what();
    }
  }
  fail("mount", cause);
}

std::vector<Path> Remote::places_for_mount_on_tcp() const {
  std::vector<Path> places = paths_up();
  std::erase_if(places, is_on_device);
  for (Path& path : paths_up()) {
    if (!is_on_device(path)) {
      continue;
    }
    const std::string host = Url::parse(path.url).host;
    uint16_t port = 0;
    try {
      port = ask_rpcbind(host, options_along(path, options_.client), options_.timeout);
    } catch (const Error& error) {
      log(LogLevel::debug, "rpcbind does not answer: {}", error.what());
    }
    path.url = Url{"tcp", host, port != 0 ? port : nfs_tcp_port, ""}.to_string();
    places.push_back(std::move(path));
  }
  return places;
}

std::optional<Mountpoint> Remote::mount_again_over_tcp() {
  if (mount_client_ || std::ranges::none_of(options_.paths, is_on_device)) {
    return std::nullopt;
  }
  for (const Path& place : places_for_mount_on_tcp()) {
    try {
      const Client server(place.url, options_along(place, options_.client));
      Mountpoint found = mount_holder(server, url_.path, options_.timeout);
      // Another server may have that port.
      const NfsStat status = attempt(proc::getattr, found.root)->status;
      if (status != NfsStat::stale && status != NfsStat::badhandle) {
        return found;
      }
    } catch (const Error& error) {
      log(LogLevel::debug, "cannot mount through {}: {}", place.url, error.what());
    }
  }
  return std::nullopt;
}

std::vector<std::string> Remote::exports() {
  const Caller& server = mount_server();
  try {
    return exports_of(server, options_.timeout);
  } catch (const Error& error) {
    fail("list the exports of", error.what());
  }
}

Mountpoint Remote::mount() {
  const Caller& server = mount_server();
  // On an RDMA device nothing shows who is calling, so a server may want MOUNT over TCP.
  try {
    const Mountpoint found = mount_holder(server, url_.path, options_.timeout);
    const Mountpoint best = found.anonymous ? mount_again_over_tcp().value_or(found) : found;
    is_anonymous_ = best.anonymous;
    return best;
  } catch (const Error& error) {
    if (const auto found = error.cause() == EACCES ? mount_again_over_tcp() : std::nullopt) {
      return *found;
    }
    fail("mount", error.what());
  }
}

Attributes Remote::attributes(const Handle& file) {
  return call("examine", proc::getattr, file)->ok;
}

bool Remote::offers_acls() {
  static constexpr Procedure<xdr::Void, xdr::Void> probe{acl_program, acl_version, 0,
                                                         "NULL",      {0, 0},      true};
  for (Retry retry{call_options()}; connection_->acls == Offer::unknown;) {
    const Status status = caller().call(probe, {}, retry.options).status();
    if (status.ok() || status.code == Status::Code::prog_unavail ||
        status.code == Status::Code::prog_mismatch) {
      connection_->acls = status.ok() ? Offer::yes : Offer::no;
    } else {
      pause(retry, status);
    }
  }
  return connection_->acls == Offer::yes;
}

uint32_t Remote::piece_size(const Handle& file, uint32_t FsInfo::* limit) {
  const uint32_t offered = call("examine", proc::fsinfo, file)->ok.*limit;
  const size_t own = std::min<size_t>(max_transfer, options_.client.transport.max_payload);
  return static_cast<uint32_t>(std::clamp<size_t>(offered, 512, own));
}

std::optional<RemoteFile> Remote::lookup(const Handle& directory, const std::string& name) {
  const auto result = attempt(proc::lookup, {directory, name});
  if (result->status == NfsStat::noent) {
    return std::nullopt;
  }
  require("find", result->status);
  const Found& found = result->ok;
  return RemoteFile{found.handle, found.attributes ? *found.attributes : attributes(found.handle)};
}

RemoteFile Remote::find(const Handle& directory, const std::string& name) {
  const std::optional<RemoteFile> file = lookup(directory, name);
  require("find", file ? NfsStat::ok : NfsStat::noent);
  return *file;
}

std::pair<RemoteFile, bool> Remote::need_directory(const Handle& parent, const std::string& name,
                                                   uint32_t mode) {
  std::optional<RemoteFile> file = lookup(parent, name);
  const bool is_new = !file;
  if (is_new) {
    // An earlier try of this call may have made it.
    const auto made = attempt(proc::mkdir, {{parent, name}, {.mode = mode}});
    require("make", made->status == NfsStat::exist ? NfsStat::ok : made->status);
    file = made->ok.handle && made->ok.attributes
               ? RemoteFile{*made->ok.handle, *made->ok.attributes}
               : find(parent, name);
  }
  if (file->attributes.type != FileType::directory) {
    fail("make", fmt::format("{} is a file or a symbolic link; move it away", escaped(name)));
  }
  return {*file, is_new};
}

std::optional<RemoteFile> Remote::resolve(const Mountpoint& from,
                                          std::optional<RemoteFile>& parent) {
  std::optional<RemoteFile> file = RemoteFile{from.root, attributes(from.root)};
  const size_t first = split_path(from.path).size();
  for (size_t depth = first; depth < names_.size(); ++depth) {
    require("find", file ? NfsStat::ok : NfsStat::noent);
    if (file->attributes.type == FileType::link) {
      fail("find", fmt::format("{} is a symbolic link; give the path that it leads to",
                               escaped(depth == first ? from.path : names_[depth - 1])));
    }
    parent = file;
    file = lookup(parent->handle, names_[depth]);
  }
  return file;
}

RemoteFile Remote::resolve(const Mountpoint& from) {
  std::optional<RemoteFile> parent;
  const std::optional<RemoteFile> file = resolve(from, parent);
  require("find", file ? NfsStat::ok : NfsStat::noent);
  return *file;
}

}  // namespace rdmarpc::nfs3
