// The operations on the attributes of one file.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/operations/state_checks.h"
#include "programs/nfs4/server/attributes.h"

namespace rdmarpc::nfs4::serve {
namespace {

constexpr uint32_t xattr_reading = AccessResults::read_xattr | AccessResults::list_xattrs;

Task<Stat> compare_attributes(Compound& compound, const AttributeList& given, Stat if_same,
                              Stat if_not) {
  if (!(given.present - supported_attributes(compound.minor_version)).empty()) {
    co_return Stat::attrnotsupp;
  }
  if (given.present.has(Attribute::rdattr_error)) {
    co_return Stat::inval;
  }
  AttributeList own;
  const Stat status = co_await read_attributes(compound, compound.current, given.present, own);
  if (failed(status)) {
    co_return status;
  }
  co_return own.values == given.values ? if_same : if_not;
}

}  // namespace

// The bits of version 4 are those of fs::Right, and three more for extended attributes.
Task<Stat> access(Compound& compound, const uint32_t& arguments, AccessResults& results) {
  using fs::Right;
  Position& position = compound.current;
  fs::Result<uint32_t> rights = Right::read | Right::lookup;
  if (position.files) {
    const uint32_t wanted =
        (arguments & (Right::read | Right::lookup | Right::changing | Right::execute)) |
        ((arguments & xattr_reading) != 0 ? Right::read : 0) |
        ((arguments & AccessResults::write_xattr) != 0 ? Right::modify : 0);
    rights = co_await position.files->access(position.file, wanted);
  }
  Stat status = to_wire(rights.error());
  if (!failed(status)) {
    status = co_await compound.need_attributes(position);
  }
  if (failed(status)) {
    co_return status;
  }
  const bool is_directory = position.file.attributes->type == fs::FileType::directory;
  results.supported =
      arguments & (Right::read | Right::modify | Right::extend |
                   (is_directory ? Right::lookup | Right::remove : Right::execute) |
                   (compound.minor_version >= 2 ? xattr_reading | AccessResults::write_xattr : 0));
  results.granted =
      results.supported & (*rights | ((*rights & Right::read) != 0 ? xattr_reading : 0) |
                           ((*rights & Right::modify) != 0 ? AccessResults::write_xattr : 0));
  co_return Stat::ok;
}

Task<Stat> getattr(Compound& compound, const Bitmap& arguments, AttributeList& results) {
  return read_attributes(compound, compound.current, arguments, results);
}

Task<Stat> verify(Compound& compound, const AttributeList& arguments) {
  return compare_attributes(compound, arguments, Stat::ok, Stat::not_same);
}

Task<Stat> nverify(Compound& compound, const AttributeList& arguments) {
  return compare_attributes(compound, arguments, Stat::same, Stat::ok);
}

Task<Stat> setattr(Compound& compound, const SetattrArguments& arguments, Bitmap& results) {
  Position& position = compound.current;
  const Bitmap& present = arguments.attributes.present;
  Stat status =
      present.has(Attribute::mode_umask) ? Stat::inval : Compound::need_writable(position);
  if (!failed(status) && present.has(Attribute::acl)) {
    status = co_await compound.need_attributes(position);
  }
  AttributeChanges changes;
  if (!failed(status)) {
    const bool is_directory =
        position.file.attributes && position.file.attributes->type == fs::FileType::directory;
    status = co_await parse_attributes(compound, arguments.attributes, is_directory, changes);
  }
  if (!failed(status) && changes.attributes.size) {
    status = co_await check_io(compound, position, arguments.stateid, fs::Permission::write);
  }
  if (failed(status)) {
    co_return status;
  }
  position.file = {position.file.id};
  fs::Errc outcome = fs::Errc::ok;
  if (!(present - Bitmap{Attribute::acl}).empty()) {
    const std::optional<fs::Time> any_ctime;
    outcome = co_await position.files->set_attributes(position.file, changes.attributes, any_ctime);
    compound.note_change();
  }
  // The ACL comes last, since it also sets the mode's nine bits.
  if (!failed(outcome) && changes.acls) {
    outcome = co_await position.files->set_acls(position.file, *changes.acls);
  }
  results = present;
  co_return outcome == fs::Errc::not_supported ? Stat::attrnotsupp : to_wire(outcome);
}

Task<Stat> readlink(Compound& compound, xdr::Bulk& results) {
  Position& position = compound.current;
  if (!position.files) {
    co_return position ? Stat::wrong_type : Stat::nofilehandle;
  }
  const fs::Result<std::string> target = co_await position.files->read_link(position.file);
  if (!target) {
    co_return target.error() == fs::Errc::invalid ? Stat::wrong_type : to_wire(target.error());
  }
  const Stat status = compound.check_room(12 + xdr::padded(target->size()));
  if (!failed(status)) {
    const std::span<std::byte> buffer = compound.call.buffer(target->size());
    std::copy_n(reinterpret_cast<const std::byte*>(target->data()), buffer.size(), buffer.begin());
    results.bytes = buffer;
  }
  co_return status;
}

}  // namespace rdmarpc::nfs4::serve
