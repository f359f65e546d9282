// READDIR and READDIRPLUS. As a rule a cookie is the file system's own position in the directory,
// so the server keeps nothing between pages, and a page costs one seek and what it holds.
#include "programs/nfs3/server/procedures.h"
#include "programs/nfs3/server/sorted_listing.h"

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

// `next` gives the entries in turn, and then none.
template <class E, class Next>
NfsStat fill_page(const Request& request, const File& directory, Limits limits, Next next,
                  Results<PostOpAttributes, Page<E>>& results) {
  constexpr bool plus = std::is_same_v<E, EntryPlus>;
  Volume& volume = request.volume();
  const bool may_look_up = plus && !failed(request.check_guest(directory, X_OK));
  Page<E>& page = results.ok;
  size_t names = 0;
  size_t total = xdr::size_of(results.always, page);
  while (std::optional<Entry> entry = next()) {
    if (entry->name == ".." && volume.tree().is_root(directory.stat)) {
      entry->fileid = directory.stat.stx_ino;
    }
    names += xdr::size_of(*entry);
    E item;
    if constexpr (plus) {
      item = may_look_up ? describe(volume, directory, std::move(*entry)) : E{std::move(*entry)};
    } else {
      item = std::move(*entry);
    }
    total += xdr::size_of(true, item);
    if (names > limits.names || total > limits.total) {
      return page.entries.items.empty() ? NfsStat::toosmall : NfsStat::ok;
    }
    page.entries.items.push_back(std::move(item));
  }
  page.eof = true;
  return total > limits.total ? NfsStat::toosmall : NfsStat::ok;
}

template <class E>
NfsStat list_by_position(const Request& request, const File& directory, int fd, uint64_t cookie,
                         Limits limits, Results<PostOpAttributes, Page<E>>& results) {
  if (cookie > INT64_MAX || ::lseek(fd, static_cast<off_t>(cookie), SEEK_SET) < 0) {
    return NfsStat::bad_cookie;
  }
  // An entry is about as long here as in READDIR, and five times as long in READDIRPLUS.
  const size_t ratio = std::is_same_v<E, EntryPlus> ? 4 : 1;
  DirectoryReader reader(fd, std::min(limits.names, limits.total / ratio));
  const auto next = [&]() -> std::optional<Entry> {
    if (const dirent64* found = reader.next()) {
      return Entry{found->d_ino, found->d_name, static_cast<uint64_t>(found->d_off)};
    }
    return std::nullopt;
  };
  const NfsStat status = fill_page(request, directory, limits, next, results);
  return failed(status) ? status : reader.status();
}

template <class E>
NfsStat list_by_hash(const Request& request, const File& directory, int fd, uint64_t cookie,
                     Limits limits, Results<PostOpAttributes, Page<E>>& results) {
  if (!SortedListing::is_cookie(cookie)) {
    return NfsStat::bad_cookie;
  }
  std::shared_ptr<const SortedListing> listing;
  NfsStat status = SortedListing::of(directory, fd, request.caller().uid, cookie, listing);
  if (failed(status)) {
    return status;
  }
  const std::span<const Entry> rest = listing->after(cookie);
  auto next = [&, at = rest.begin()]() mutable {
    return at == rest.end() ? std::nullopt : std::optional(*at++);
  };
  status = fill_page(request, directory, limits, next, results);
  if (results.ok.eof) {
    directory.node->keep_listing(nullptr);
  }
  return status;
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
  return request.as_caller([&] {
    if (const NfsStat status = request.check_guest(directory, R_OK); failed(status)) {
      return status;
    }
    const Fd fd = reopen(directory.fd(), O_RDONLY | O_DIRECTORY);
    if (!fd) {
      return from_errno(errno);
    }
    return request.volume().tree().mount().shifting_positions
               ? list_by_hash(request, directory, fd.get(), cookie, limits, results)
               : list_by_position(request, directory, fd.get(), cookie, limits, results);
  });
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
