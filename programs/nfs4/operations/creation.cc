#include "programs/nfs4/operations/creation.h"

#include "programs/nfs4/server/attributes.h"
#include "programs/nfs4/server/navigation.h"

namespace rdmarpc::nfs4 {
namespace {

// A default ACL takes the place of the umask (RFC 8275).
Task<Stat> apply_umask(Position& directory, AttributeChanges& changes) {
  std::optional<uint32_t>& mode = changes.attributes.mode;
  if (!mode || (*mode & changes.umask) == 0) {
    co_return Stat::ok;
  }
  const fs::Result<fs::Acls> acls = co_await directory.files->get_acls(directory.file);
  if (!acls->defaults) {
    *mode &= ~changes.umask;
  }
  co_return acls.error() == fs::Errc::not_supported ? Stat::ok : to_wire(acls.error());
}

// Only root can give a new file any owner and group. An owner or group that was not set is left
// out, so that the client sends a SETATTR.
Bitmap attributes_in_effect(Bitmap asked, const fs::NewAttributes& wanted,
                            const fs::Attributes& file) {
  if (wanted.uid != file.uid) {
    asked = asked - Bitmap{Attribute::owner};
  }
  return wanted.gid != file.gid ? asked - Bitmap{Attribute::owner_group} : asked;
}

}  // namespace

Task<Stat> create_file(Compound& compound, const std::string& name, const AttributeList& attributes,
                       fs::NewFile& wanted, Created& created) {
  Position& directory = compound.current;
  AttributeChanges changes;
  Stat status = Compound::need_writable(directory);
  if (!failed(status)) {
    status = co_await parse_attributes(compound, attributes, wanted.type == fs::FileType::directory,
                                       changes);
  }
  if (!failed(status)) {
    status = co_await apply_umask(directory, changes);
  }
  if (failed(status)) {
    co_return status;
  }
  wanted.attributes = changes.attributes;
  if (changes.acls) {
    // The file is private until it has its ACL.
    wanted.attributes.mode = (changes.attributes.mode.value_or(0) & 07000) |
                             (wanted.type == fs::FileType::directory ? 0700 : 0600);
  }
  directory.file = {directory.file.id};
  const fs::Result<std::optional<fs::Found>> made =
      co_await directory.files->create(directory.file, name, wanted);
  if (!made) {
    co_return to_wire(made.error(), directory.file) == Stat::symlink ? Stat::symlink
                                                                     : to_wire(made.error());
  }
  compound.note_change();
  created.change = Compound::change_info(directory);
  if (const std::optional<fs::Found>& file = *made) {
    created.file = position_of(directory, *file);
  } else {
    status = co_await go_to_child(compound, directory, name, created.file);
  }
  if (!failed(status)) {
    status = co_await compound.need_attributes(created.file);
  }
  if (failed(status)) {
    co_return status;
  }
  created.attributes_set =
      attributes_in_effect(attributes.present, wanted.attributes, *created.file.file.attributes);
  if (changes.acls && created.file.files) {
    const fs::Errc outcome =
        co_await created.file.files->set_acls(created.file.file, *changes.acls);
    if (failed(outcome)) {
      created.attributes_set =
          created.attributes_set - Bitmap{Attribute::acl, Attribute::mode, Attribute::mode_umask};
    }
  }
  co_return Stat::ok;
}

}  // namespace rdmarpc::nfs4
