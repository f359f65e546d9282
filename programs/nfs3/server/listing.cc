// READDIR and READDIRPLUS. A cookie is the file system's own position in the directory, so the
// server keeps nothing between pages, and a page costs one seek and what it holds.
#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

struct Limits {
  size_t names;  ///< For the ids, names and cookies alone.
  size_t total;
};

// Attributes and a handle are optional, so whatever cannot be looked up goes without.
EntryPlus describe(Volume& volume, const File& directory, Entry entry) {
  EntryPlus plus{std::move(entry)};
  const std::string& name = plus.entry.name;
  Opened child;
  FileId id;
  if (name != ".." && !failed(volume.tree().open_child(directory.fd(), name.c_str(), child)) &&
      (!volume.tree().ids().are_pinned() || !failed(check_access(child.fd.get(), R_OK))) &&
      !failed(volume.learn(directory, name, child, id))) {
    child.stat.stx_ino = id.inode;
    plus.entry.fileid = id.inode;
    plus.attributes = volume.attributes(child.stat);
    plus.handle = volume.handle_of(id);
  }
  return plus;
}

template <class E>
NfsStat fill_page(const Request& request, const File& directory, uint64_t cookie, Limits limits,
                  Results<PostOpAttributes, Page<E>>& results) {
  constexpr bool plus = std::is_same_v<E, EntryPlus>;
  Volume& volume = request.volume();
  if (const NfsStat status = request.check_guest(directory, R_OK); failed(status)) {
    return status;
  }
  const bool may_look_up = plus && !failed(request.check_guest(directory, X_OK));
  const Fd fd = reopen(directory.fd(), O_RDONLY | O_DIRECTORY);
  if (!fd) {
    return from_errno(errno);
  }
  if (cookie > INT64_MAX || ::lseek(fd.get(), static_cast<off_t>(cookie), SEEK_SET) < 0) {
    return NfsStat::bad_cookie;
  }
  Page<E>& page = results.ok;
  size_t names = 0;
  size_t total = xdr::size_of(results.always, page);
  // An entry is about as long here as in READDIR, and five times as long in READDIRPLUS.
  DirectoryReader reader(fd.get(), std::min(limits.names, limits.total / (plus ? 4 : 1)));
  while (const dirent64* found = reader.next()) {
    Entry entry{found->d_ino, found->d_name, static_cast<uint64_t>(found->d_off)};
    if (entry.name == ".." && volume.tree().is_root(directory.stat)) {
      entry.fileid = directory.stat.stx_ino;
    }
    names += xdr::size_of(entry);
    E item;
    if constexpr (plus) {
      item = may_look_up ? describe(volume, directory, std::move(entry)) : E{std::move(entry)};
    } else {
      item = std::move(entry);
    }
    total += xdr::size_of(true, item);
    if (names > limits.names || total > limits.total) {
      return page.entries.items.empty() ? NfsStat::toosmall : NfsStat::ok;
    }
    page.entries.items.push_back(std::move(item));
  }
  page.eof = true;
  return total > limits.total ? NfsStat::toosmall : reader.status();
}

template <class E>
NfsStat list(const Request& request, const Handle& handle, uint64_t cookie, Limits limits,
             Results<PostOpAttributes, Page<E>>& results) {
  File directory;
  if (const NfsStat status = request.open_directory(handle, directory, results.always);
      failed(status)) {
    return status;
  }
  const size_t room = std::max(request.call().reply_room(), sizeof(NfsStat)) - sizeof(NfsStat);
  limits.total = std::min<size_t>({limits.total, max_listing, room});
  return request.as_caller([&] { return fill_page(request, directory, cookie, limits, results); });
}

}  // namespace

NfsStat readdir(const Request& request, const ReaddirArguments& arguments,
                ReaddirResults& results) {
  return list(request, arguments.directory, arguments.cookie, {SIZE_MAX, arguments.count}, results);
}

NfsStat readdirplus(const Request& request, const ReaddirplusArguments& arguments,
                    ReaddirplusResults& results) {
  // Some clients leave dircount at 0.
  const size_t names = arguments.dircount == 0 ? SIZE_MAX : arguments.dircount;
  return list(request, arguments.directory, arguments.cookie, {names, arguments.maxcount}, results);
}

}  // namespace rdmarpc::nfs3::serve
