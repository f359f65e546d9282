#include <set>

#include "fs/exports/mount_path.h"
#include "programs/nfs3/mount_protocol.h"
#include "programs/nfs3/server/programs.h"
#include "programs/nfs3/server/translate.h"

namespace rdmarpc::nfs3 {
namespace {

/// The mounts that clients have reported. The list is only for `showmount`, and gives no rights.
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
    case NfsStat::jukebox:  // MOUNT has no status that asks for a retry.
      return NfsStat::noent;
    default:
      return NfsStat::io;
  }
}

Task<MountResults> mount(const fs::ExportTable& exports, MountList& mounts, Call& call,
                         const std::string& path) {
  const Address client = call.peer().address();
  const fs::MountedPath found = co_await fs::find_mounted_path(exports, call, path);
  MountResults results;
  if (found.is_transient) {
    // A client would take any status as final.
    call.close_connection("MOUNT is short of descriptors or memory, or waits for the resolver");
    co_return results;
  }
  const NfsStat status = to_wire(found.status);
  results.status = mount_status(status);
  // AUTH_NONE tells the client that its ids are disregarded on this connection.
  results.ok = {to_wire(found.handle), {found.is_anonymous ? AuthFlavor::none : AuthFlavor::sys}};
  if (failed(status)) {
    static BoundedLog refusals;
    refusals(LogLevel::warning, "refused to let {} mount {}: {}", client.to_string(), path,
             found.refusal.empty() ? status_text(status) : std::string(found.refusal));
  } else {
    mounts.add({client.host(), path});
  }
  co_return results;
}

xdr::List<ExportEntry> describe(const fs::ExportTable& exports) {
  xdr::List<ExportEntry> result;
  for (const fs::ExportOptions& options : exports.list()) {
    ExportEntry& entry = result.items.emplace_back(ExportEntry{options.path, {}});
    for (const fs::ClientRule& rule : options.clients) {
      entry.groups.items.push_back(rule.hosts);
    }
    for (const Network& network : options.allow) {
      entry.groups.items.push_back(network.to_string());
    }
  }
  return result;
}

}  // namespace

Program make_mount_program(const std::shared_ptr<const fs::ExportTable>& exports) {
  const auto mounts = std::make_shared<MountList>();
  Program program("mount", mount_program, mount_version);
  program.add(proc::mnt, [exports, mounts](Call& call, const MountPath& path) {
    return mount(*exports, *mounts, call, path.value);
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
