// READDIR, which takes a page of names and then describes as many as fit.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/server/attributes.h"
#include "programs/nfs4/server/navigation.h"

namespace rdmarpc::nfs4::serve {
namespace {

// Clients keep the cookies 1 and 2 for "." and "..", so a back end's cookies 1 and 2 are sent with
// an offset added.
constexpr uint64_t last_reserved_cookie = 2;
constexpr uint64_t reserved_cookie_offset = uint64_t{1} << 62;
// The verifier, the end of the list and the eof flag take this much.
constexpr size_t empty_page_size = 16;

constexpr Bitmap known_without_lookup{Attribute::rdattr_error, Attribute::fileid,
                                      Attribute::mounted_on_fileid};

struct Name {
  std::string text;
  uint64_t cookie = 0;
  uint64_t fileid = 0;
  std::optional<fs::Found> file{};
};

struct NamePage {
  std::vector<Name> names;
  bool eof = true;
};

uint64_t wire_cookie(uint64_t cookie) {
  return cookie <= last_reserved_cookie ? cookie + reserved_cookie_offset : cookie;
}

uint64_t backend_cookie(uint64_t cookie) {
  return cookie - reserved_cookie_offset - 1 < last_reserved_cookie
             ? cookie - reserved_cookie_offset
             : cookie;
}

void list_pseudo(Compound& compound, uint64_t after, NamePage& page) {
  uint64_t cookie = 0;
  for (const auto& [name, child] : compound.current.pseudo->children) {
    if (++cookie > after && compound.tree().is_visible(*child, compound.address())) {
      page.names.push_back({name, cookie, compound.tree().attributes_of(*child).inode});
    }
  }
}

// `entry_size` is about what an entry takes beside its name.
Task<Stat> list_export(Position& directory, fs::Listing& listing, size_t room, size_t entry_size,
                       NamePage& page) {
  size_t used = 0;
  listing.size_hint = room * 40 / (entry_size + 16);
  listing.add = [&](const fs::DirectoryEntry& entry) {
    if (entry.name == "." || entry.name == "..") {
      return true;
    }
    used += entry_size + xdr::padded(entry.name.size());
    page.eof = used <= room || page.names.empty();
    if (page.eof) {
      page.names.push_back({std::string(entry.name), entry.cookie,
                            directory.files->numbering().fileid_of(entry.inode), entry.file});
    }
    return page.eof;
  };
  co_return to_wire(co_await directory.files->list(directory.file, listing));
}

// Another file system or export may hang, so a client that asks for rdattr_error gets DELAY for
// such an entry, and looks the name up itself. For any other client, the entry is described as a
// LOOKUP would find it.
Task<Stat> describe_entry(Compound& compound, const Name& name, Bitmap wanted,
                          AttributeList& list) {
  const bool is_border =
      co_await crosses_file_system(compound, compound.current, name.text, name.file);
  if (is_border && wanted.has(Attribute::rdattr_error)) {
    list = attributes_without_lookup(wanted, Stat::delay, name.fileid);
    co_return Stat::ok;
  }
  Position child;
  Stat status = Stat::ok;
  if (name.file && !is_border && !compound.tree().has_name(name.text)) {
    child = {.files = compound.current.files, .file = {name.file->id, name.file->attributes}};
    if (wanted.has(Attribute::filehandle)) {
      child.handle = child.files->handle_of(name.file->id);
    }
  } else {
    status = co_await go_to_child(compound, compound.current, name.text, child);
  }
  if (!failed(status)) {
    status = co_await read_attributes(compound, child, wanted, list);
  }
  if (failed(status) && status != Stat::noent && wanted.has(Attribute::rdattr_error)) {
    list = attributes_without_lookup(wanted, status, name.fileid);
    co_return Stat::ok;
  }
  co_return status;
}

}  // namespace

Task<Stat> readdir(Compound& compound, const ReaddirArguments& arguments, ReaddirResults& results) {
  Position& directory = compound.current;
  const Bitmap wanted = arguments.attributes & supported_attributes(compound.minor_version);
  if (!directory || wanted.has_any(write_only_attributes)) {
    co_return directory ? Stat::inval : Stat::nofilehandle;
  }
  if (arguments.cookie != 0 && arguments.cookie <= last_reserved_cookie) {
    co_return Stat::bad_cookie;
  }
  const size_t room = std::min<size_t>({arguments.max_total, compound.room(), max_listing});
  const bool needs_files = !(wanted - known_without_lookup).empty();
  NamePage page;
  Stat status = Stat::ok;
  if (directory.pseudo != nullptr) {
    list_pseudo(compound, backend_cookie(arguments.cookie), page);
  } else {
    // An attribute takes about eight bytes, and a handle about 44.
    size_t entry_size = wanted.has(Attribute::filehandle) ? 68 : 32;
    wanted.for_each([&](Attribute /*which*/) { entry_size += 8; });
    fs::Listing listing{backend_cookie(arguments.cookie), needs_files};
    status = co_await list_export(directory, listing, room, entry_size, page);
  }
  results.eof = page.eof;
  size_t used = empty_page_size;
  for (auto name = page.names.begin(); name != page.names.end() && !failed(status); ++name) {
    DirectoryEntry entry{wire_cookie(name->cookie), name->text};
    if (needs_files) {
      status = co_await describe_entry(compound, *name, wanted, entry.attributes);
    } else {
      entry.attributes = attributes_without_lookup(wanted, Stat::ok, name->fileid);
    }
    // The name has been removed since it was listed.
    if (status == Stat::noent) {
      status = Stat::ok;
      continue;
    }
    used += xdr::size_of(true, entry);
    if (used > room) {
      results.eof = false;
      break;
    }
    results.entries.items.push_back(std::move(entry));
  }
  if (!failed(status) && results.entries.items.empty() && (used > room || !results.eof)) {
    status = used > room ? Stat::toosmall : Stat::delay;
  }
  co_return status;
}

}  // namespace rdmarpc::nfs4::serve
