// READDIR and READDIRPLUS, which fill a page up to the client's limits.
#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

// `max_names` is for the ids, names and cookies alone, and `max_total` for all but the status.
template <class E>
Task<NfsStat> list_page(NfsCall& call, uint64_t cookie, size_t max_names, size_t max_total,
                        Page<E>& page) {
  constexpr bool plus = std::is_same_v<E, EntryPlus>;
  const size_t room = std::max(call.files.call().reply_room(), sizeof(NfsStat)) - sizeof(NfsStat);
  max_total = std::min({max_total, size_t{max_listing}, room});
  size_t names = 0;
  size_t total = xdr::size_of(PostOpAttributes(Attributes{}), page);
  page.eof = true;

  // An entry of READDIRPLUS is about five times as long as its id, name and cookie.
  fs::Listing listing{cookie, plus, std::min(max_names, max_total / (plus ? 4 : 1))};
  listing.add = [&](const fs::DirectoryEntry& found) {
    Entry entry{call.numbering().fileid_of(found.inode), std::string(found.name), found.cookie};
    names += xdr::size_of(entry);
    E item{std::move(entry)};
    if constexpr (plus) {
      if (found.file) {
        item.attributes = to_wire(found.file->attributes, call.numbering());
        item.handle = call.handle_of(found.file->id);
      }
    }
    total += xdr::size_of(true, item);
    page.eof = names <= max_names && total <= max_total;
    if (page.eof) {
      page.entries.items.push_back(std::move(item));
    }
    return page.eof;
  };
  const fs::Errc status = co_await call.files.list(call.file, listing);
  const bool nothing_fits = page.entries.items.empty() && (!page.eof || total > max_total);
  co_return !failed(status) && nothing_fits ? NfsStat::toosmall : to_wire(status);
}

}  // namespace

Task<NfsStat> readdir(NfsCall& call, const ReaddirArguments& arguments, ReaddirResults& results) {
  return list_page(call, arguments.cookie, SIZE_MAX, arguments.count, results.ok);
}

Task<NfsStat> readdirplus(NfsCall& call, const ReaddirplusArguments& arguments,
                          ReaddirplusResults& results) {
  // Some clients leave dircount at 0.
  const size_t names = arguments.dircount == 0 ? SIZE_MAX : arguments.dircount;
  return list_page(call, arguments.cookie, names, arguments.maxcount, results.ok);
}

}  // namespace rdmarpc::nfs3::serve
