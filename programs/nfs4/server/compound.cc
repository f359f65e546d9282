#include "programs/nfs4/server/compound.h"

#include "rpc/message.h"

namespace rdmarpc::nfs4 {
namespace {

// This is enough for the GETATTR that clients put after another operation.
constexpr size_t room_for_later_results = 512;

struct StatusRow {
  fs::Errc from;
  Stat to;
  std::string_view name;
};

constexpr std::array status_rows{
    StatusRow{fs::Errc::ok, Stat::ok, "OK"},
    StatusRow{fs::Errc::not_permitted, Stat::perm, "PERM"},
    StatusRow{fs::Errc::not_found, Stat::noent, "NOENT"},
    StatusRow{fs::Errc::io, Stat::io, "IO"},
    StatusRow{fs::Errc::no_address, Stat::nxio, "NXIO"},
    StatusRow{fs::Errc::access_denied, Stat::access, "ACCES"},
    StatusRow{fs::Errc::exists, Stat::exist, "EXIST"},
    StatusRow{fs::Errc::cross_device, Stat::xdev, "XDEV"},
    StatusRow{fs::Errc::no_device, Stat::io, "IO"},
    StatusRow{fs::Errc::not_directory, Stat::notdir, "NOTDIR"},
    StatusRow{fs::Errc::is_directory, Stat::isdir, "ISDIR"},
    StatusRow{fs::Errc::invalid, Stat::inval, "INVAL"},
    StatusRow{fs::Errc::too_large, Stat::fbig, "FBIG"},
    StatusRow{fs::Errc::no_space, Stat::nospc, "NOSPC"},
    StatusRow{fs::Errc::read_only, Stat::rofs, "ROFS"},
    StatusRow{fs::Errc::too_many_links, Stat::mlink, "MLINK"},
    StatusRow{fs::Errc::name_too_long, Stat::nametoolong, "NAMETOOLONG"},
    StatusRow{fs::Errc::not_empty, Stat::notempty, "NOTEMPTY"},
    StatusRow{fs::Errc::over_quota, Stat::dquot, "DQUOT"},
    StatusRow{fs::Errc::stale, Stat::stale, "STALE"},
    StatusRow{fs::Errc::remote, Stat::io, "IO"},
    StatusRow{fs::Errc::not_supported, Stat::notsupp, "NOTSUPP"},
    StatusRow{fs::Errc::bad_handle, Stat::badhandle, "BADHANDLE"},
    StatusRow{fs::Errc::bad_cookie, Stat::bad_cookie, "BAD_COOKIE"},
    StatusRow{fs::Errc::try_later, Stat::delay, "DELAY"},
    StatusRow{fs::Errc::no_xattr, Stat::noxattr, "NOXATTR"},
    StatusRow{fs::Errc::internal, Stat::serverfault, "SERVERFAULT"},
};

Stat wrong_type_status(fs::FileType type) {
  if (type == fs::FileType::directory) {
    return Stat::isdir;
  }
  return type == fs::FileType::symlink ? Stat::symlink : Stat::wrong_type;
}

}  // namespace

Stat to_wire(fs::Errc status) {
  const auto* const row = std::ranges::find(status_rows, status, &StatusRow::from);
  return row != status_rows.end() ? row->to : Stat::serverfault;
}

Stat to_wire(fs::Errc status, const fs::FileRef& file) {
  const fs::FileType type = file.attributes ? file.attributes->type : fs::FileType::regular;
  if (status == fs::Errc::not_directory && type == fs::FileType::symlink) {
    return Stat::symlink;
  }
  const bool is_special = type != fs::FileType::regular && type != fs::FileType::directory;
  return status == fs::Errc::invalid && is_special ? wrong_type_status(type) : to_wire(status);
}

std::string_view status_name(Stat status) {
  const auto* const row = std::ranges::find(status_rows, status, &StatusRow::to);
  return row != status_rows.end() ? row->name : "OTHER";
}

const PseudoTree& Compound::tree() {
  if (!tree_) {
    tree_ = core.pseudo_tree();
  }
  return *tree_;
}

void Compound::on_export_calls(void (fs::ExportCall::*action)()) const {
  for (const Position* position : {&current, &saved}) {
    if (position->files) {
      (*position->files.*action)();
    }
  }
}

void Compound::note_change() {
  has_changed_ = true;
  on_export_calls(&fs::ExportCall::note_change);
}

Task<> Compound::allow_blocking() {
  if (current.files) {
    co_await current.files->allow_blocking();
  } else {
    co_await call.resume_on_worker();
  }
}

// The status, the tag and the count come before the results.
size_t Compound::reply_size() const {
  return rpc::reply_header_size + 12 + xdr::padded(tag_size) + results.size();
}

// The bulk data is added back, since Call::reply_room() has subtracted it and reply_size() counts
// it too.
size_t Compound::reply_limit() const {
  const size_t bulk = results.size() - results.stream_size();
  const size_t of_call = rpc::reply_header_size + call.reply_room() + bulk;
  return slot ? std::min<size_t>(of_call, session().fore.max_response) : of_call;
}

Stat Compound::check_room(size_t more) const {
  if (reply_size() + more > reply_limit()) {
    return Stat::rep_too_big;
  }
  const bool is_too_big = caches_reply && reply_size() + more > session().fore.max_cached_response;
  return is_too_big ? Stat::rep_too_big_to_cache : Stat::ok;
}

size_t Compound::room() const {
  const size_t limit = caches_reply
                           ? std::min<size_t>(reply_limit(), session().fore.max_cached_response)
                           : reply_limit();
  const bool is_last = results.count() + 1 == operation_count;
  // The operation's number and status, and the words around its data, take 24 bytes at the most.
  const size_t taken = reply_size() + 24 + (is_last ? 0 : room_for_later_results);
  return (limit - std::min(limit, taken)) & ~size_t{3};
}

std::shared_ptr<fs::ExportCall> Compound::new_export_call() {
  auto files = std::make_shared<fs::ExportCall>(call, client().number());
  if (has_changed_) {
    files->note_change();
  }
  return files;
}

Stat Compound::need_file(const Position& position) {
  if (position.pseudo != nullptr) {
    return Stat::isdir;
  }
  return position ? Stat::ok : Stat::nofilehandle;
}

Stat Compound::need_writable(const Position& position) {
  if (position.pseudo != nullptr) {
    return Stat::rofs;
  }
  return position ? to_wire(position.files->check_may_change()) : Stat::nofilehandle;
}

Task<Stat> Compound::need_attributes(Position& position) {
  if (!position || position.file.attributes) {
    co_return position ? Stat::ok : Stat::nofilehandle;
  }
  if (position.pseudo != nullptr) {
    position.file.attributes = tree().attributes_of(*position.pseudo);
    co_return Stat::ok;
  }
  co_return to_wire(co_await position.files->get_attributes(position.file));
}

Task<Stat> Compound::need_regular(Position& position) {
  const Stat status = co_await need_attributes(position);
  if (failed(status) || position.file.attributes->type == fs::FileType::regular) {
    co_return status;
  }
  co_return wrong_type_status(position.file.attributes->type);
}

uint64_t Compound::change_attribute(const Position& position) {
  const fs::Attributes& attributes = *position.file.attributes;
  return position.files ? position.files->change_attribute(attributes) : attributes.change;
}

ChangeInfo Compound::change_info(const Position& position) {
  const fs::FileRef& file = position.file;
  // Unknown values default to 0 and 1, which differ, so that the client revalidates its cache.
  return {.is_atomic = file.before && file.attributes,
          .before = file.before ? position.files->change_attribute(*file.before) : 0,
          .after = file.attributes ? change_attribute(position) : 1};
}

}  // namespace rdmarpc::nfs4
