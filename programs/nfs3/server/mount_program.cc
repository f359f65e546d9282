#include <set>

#include "programs/nfs3/mount_protocol.h"
#include "programs/nfs3/server/programs.h"
#include "programs/nfs3/server/request.h"
#include "programs/nfs3/server/restricted_handle.h"

namespace rdmarpc::nfs3 {
namespace {

/// Who says that they have what mounted. It is only for `showmount`, and gives no rights.
class MountList {
 public:
  void add(MountEntry entry) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() < max_entries) {
      entries_.insert(std::move(entry));
    }
  }

  void remove(const std::string& host, const std::string* path) {
    const std::lock_guard lock(mutex_);
    auto next = entries_.lower_bound({host, ""});
    while (next != entries_.end() && next->host == host) {
      next = path == nullptr || next->path == *path ? entries_.erase(next) : std::next(next);
    }
  }

  /// As many as fit in `room` bytes.
  xdr::List<MountEntry> list(size_t room) {
    const std::lock_guard lock(mutex_);
    xdr::List<MountEntry> result;
    size_t size = xdr::size_of(result);
    for (const MountEntry& entry : entries_) {
      size += xdr::size_of(true, entry);
      if (size > room) {
        break;
      }
      result.items.push_back(entry);
    }
    return result;
  }

 private:
  static constexpr size_t max_entries = 8192;

  std::mutex mutex_;
  std::set<MountEntry> entries_;
};

// Goes down from the export's root as LOOKUP would, with the caller's rights.
NfsStat find_directory(const Request& request, const std::vector<std::string>& names,
                       Handle& handle) {
  Volume& volume = request.volume();
  File directory;
  NfsStat status = volume.open(volume.handle_of(volume.tree().root_id()), directory);
  for (size_t i = request.exported().names().size(); i < names.size() && !failed(status); ++i) {
    File child;
    status = check_name(names[i]);
    status = failed(status) ? status : request.find(directory, names[i], child);
    if (!failed(status)) {
      status = child.node->is_directory() ? NfsStat::ok : NfsStat::notdir;
      directory = std::move(child);
    }
  }
  if (!failed(status)) {
    handle = volume.handle_of(directory.node->id());
    if (!earns_full_handle(request.call().peer())) {
      handle = counterpart_of(handle, volume.key());
    }
  }
  return status;
}

NfsStat mount_status(NfsStat status) {
  switch (status) {
    case NfsStat::ok:
    case NfsStat::noent:
    case NfsStat::acces:
    case NfsStat::notdir:
    case NfsStat::nametoolong:
      return status;
    case NfsStat::perm:
      return NfsStat::acces;
    case NfsStat::stale:
    case NfsStat::jukebox:  // MOUNT has no way to say "later".
      return NfsStat::noent;
    default:
      return NfsStat::io;
  }
}

void mount(const ExportTable& exports, MountList& mounts, Call call, const std::string& path) {
  const Address client = call.peer().address();
  const std::vector<std::string> names = split_path(path);
  const std::optional<uint64_t> id = exports.holding(names, client);
  if (id && !call.on_worker()) {
    call.move_to_worker(*id);
    return;
  }
  MountResults results{.ok = {.flavors = {AuthFlavor::sys}}};
  Request request(call, 0);
  NfsStat status = id ? request.enter(exports, *id, Request::Intent::look, false) : NfsStat::acces;
  if (!failed(status)) {
    if (request.caller().guest && request.proof() == Proof::none) {
      // This tells the client that its ids are disregarded on the way that it came.
      results.ok.flavors = {AuthFlavor::none};
    }
    status = find_directory(request, names, results.ok.handle);
    if (status == NfsStat::jukebox) {
      // A shortage passes, and a client would take any status as final.
      call.close_connection("MOUNT is short of descriptors or memory");
      return;
    }
  }
  results.status = mount_status(status);
  if (failed(status)) {
    static BoundedLog refusals;
    const std::string_view refusal = id ? request.refusal() : "no export for that client holds it";
    refusals(LogLevel::warning, "refused to let {} mount {}: {}", client.to_string(), path,
             refusal.empty() ? status_text(status) : std::string(refusal));
  } else {
    mounts.add({client.host(), path});
  }
  call.reply(results);
}

xdr::List<ExportEntry> describe(const ExportTable& exports) {
  xdr::List<ExportEntry> result;
  for (const ExportOptions& options : exports.list()) {
    ExportEntry& entry = result.items.emplace_back(ExportEntry{options.path, {}});
    for (const Network& network : options.allow) {
      entry.groups.items.push_back(network.to_string());
    }
  }
  return result;
}

}  // namespace

Program make_mount_program(const std::shared_ptr<const ExportTable>& exports) {
  const auto mounts = std::make_shared<MountList>();
  Program program("mount", mount_program, mount_version);
  program.add(proc::mnt, [exports, mounts](Call call, const MountPath& path) {
    mount(*exports, *mounts, std::move(call), path.value);
  });
  program.add(proc::dump,
              [mounts](Call& call, xdr::Void) { return mounts->list(call.reply_room()); });
  program.add(proc::umnt, [mounts](Call& call, const MountPath& path) {
    mounts->remove(call.peer().address().host(), &path.value);
    return xdr::Void{};
  });
  program.add(proc::umntall, [mounts](Call& call, xdr::Void) {
    mounts->remove(call.peer().address().host(), nullptr);
    return xdr::Void{};
  });
  program.add(proc::exports, [exports](xdr::Void) { return describe(*exports); });
  return program;
}

}  // namespace rdmarpc::nfs3
