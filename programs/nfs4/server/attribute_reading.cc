#include "programs/nfs4/server/acl_mapping.h"
#include "programs/nfs4/server/attributes.h"

namespace rdmarpc::nfs4 {
namespace {

constexpr Bitmap usage_attributes{Attribute::files_avail, Attribute::files_free,
                                  Attribute::files_total, Attribute::space_avail,
                                  Attribute::space_free,  Attribute::space_total};
constexpr Bitmap limit_attributes{Attribute::maxlink, Attribute::maxname};
constexpr Bitmap of_minor_version_2{Attribute::change_attr_type, Attribute::mode_umask,
                                    Attribute::xattr_support};
constexpr Bitmap of_minor_version_1 = usage_attributes | limit_attributes |
                                      Bitmap{Attribute::supported_attrs,
                                             Attribute::type,
                                             Attribute::fh_expire_type,
                                             Attribute::change,
                                             Attribute::size,
                                             Attribute::link_support,
                                             Attribute::symlink_support,
                                             Attribute::named_attr,
                                             Attribute::fsid,
                                             Attribute::unique_handles,
                                             Attribute::lease_time,
                                             Attribute::rdattr_error,
                                             Attribute::acl,
                                             Attribute::aclsupport,
                                             Attribute::cansettime,
                                             Attribute::case_insensitive,
                                             Attribute::case_preserving,
                                             Attribute::chown_restricted,
                                             Attribute::filehandle,
                                             Attribute::fileid,
                                             Attribute::homogeneous,
                                             Attribute::maxfilesize,
                                             Attribute::maxread,
                                             Attribute::maxwrite,
                                             Attribute::mode,
                                             Attribute::no_trunc,
                                             Attribute::numlinks,
                                             Attribute::owner,
                                             Attribute::owner_group,
                                             Attribute::rawdev,
                                             Attribute::space_used,
                                             Attribute::time_access,
                                             Attribute::time_access_set,
                                             Attribute::time_delta,
                                             Attribute::time_metadata,
                                             Attribute::time_modify,
                                             Attribute::time_modify_set,
                                             Attribute::mounted_on_fileid,
                                             Attribute::suppattr_exclcreat};

/// Attribute values are encoded from these members. `usage`, `limits`, `aces` and `has_xattrs` are
/// fetched only if the client asks for them.
struct AttributeSources {
  const Compound& compound;
  const Position& position;
  fs::Usage usage{};
  fs::Limits limits{};
  std::vector<Ace> aces{};
  bool has_xattrs = true;
};

Time wire_time(fs::Time time) { return {time.seconds, time.nanoseconds}; }

FileType wire_type(fs::FileType from) {
  // They are in the order of fs::FileType.
  constexpr std::array types{FileType::regular,   FileType::directory, FileType::block,
                             FileType::character, FileType::link,      FileType::socket,
                             FileType::fifo};
  return types.at(static_cast<size_t>(from));
}

// A client shows this fileid for a file system's root until the root is mounted. The fsid is used,
// since different roots often have the same inode number.
uint64_t mounted_on_fileid_of(const Position& position, uint64_t own) {
  const bool is_root = position.files && position.file.id == position.files->root() &&
                       !position.files->is_empty_directory(position.file.id);
  return is_root ? position.files->fsid() | uint64_t{1} << 63 : own;
}

// These are the same for every file.
void encode_constant(const Compound& compound, Attribute which, xdr::Encoder& out) {
  constexpr uint32_t allow_and_deny = 3;
  constexpr uint32_t change_is_undefined = 4;
  const Bitmap supported = supported_attributes(compound.minor_version);
  switch (which) {
    case Attribute::supported_attrs:
      return out(supported);
    case Attribute::suppattr_exclcreat:
      return out(supported & exclusive_create_attributes);
    case Attribute::lease_time:
      return out(static_cast<uint32_t>(compound.core.settings.lease.count()));
    case Attribute::aclsupport:
      return out(allow_and_deny);
    case Attribute::maxfilesize:
      return out(uint64_t{INT64_MAX});
    case Attribute::maxread:
    case Attribute::maxwrite:
      return out(uint64_t{compound.core.settings.transfer_size});
    case Attribute::time_delta:
      return out(Time{0, 1});
    case Attribute::change_attr_type:
      return out(change_is_undefined);
    case Attribute::fh_expire_type:
    case Attribute::rdattr_error:
      return out(uint32_t{0});
    case Attribute::named_attr:
    case Attribute::unique_handles:
    case Attribute::case_insensitive:
      return out(false);
    default:
      return out(true);
  }
}

void encode_attribute(const AttributeSources& sources, Attribute which, xdr::Encoder& out) {
  const Position& position = sources.position;
  const fs::Attributes& file = *position.file.attributes;
  const Owners& owners = sources.compound.core.owners;
  const uint64_t number =
      position.files ? position.files->numbering().fileid_of(file.inode) : file.inode;
  switch (which) {
    case Attribute::type:
      return out(wire_type(file.type));
    case Attribute::change:
      return out(Compound::change_attribute(position));
    case Attribute::size:
      return out(file.size);
    case Attribute::fsid:
      return position.files ? out(position.files->fsid(), uint64_t{1})
                            : out(uint64_t{}, uint64_t{});
    case Attribute::acl:
      return out(sources.aces);
    case Attribute::xattr_support:
      return out(sources.has_xattrs);
    case Attribute::filehandle:
      return out(xdr::Opaque{position.handle.bytes()});
    case Attribute::fileid:
      return out(number);
    case Attribute::mounted_on_fileid:
      return out(mounted_on_fileid_of(position, number));
    case Attribute::files_avail:
      return out(sources.usage.available_files);
    case Attribute::files_free:
      return out(sources.usage.free_files);
    case Attribute::files_total:
      return out(sources.usage.total_files);
    case Attribute::space_avail:
      return out(sources.usage.available_bytes);
    case Attribute::space_free:
      return out(sources.usage.free_bytes);
    case Attribute::space_total:
      return out(sources.usage.total_bytes);
    case Attribute::maxlink:
      return out(sources.limits.max_links);
    case Attribute::maxname:
      return out(sources.limits.max_name);
    case Attribute::mode:
      return out(file.mode);
    case Attribute::numlinks:
      return out(file.links);
    case Attribute::owner:
      return out(owners.text_of(IdKind::user, file.uid));
    case Attribute::owner_group:
      return out(owners.text_of(IdKind::group, file.gid));
    case Attribute::rawdev:
      return out(file.device.major_number, file.device.minor_number);
    case Attribute::space_used:
      return out(file.used);
    case Attribute::time_access:
      return out(wire_time(file.atime));
    case Attribute::time_metadata:
      return out(wire_time(file.ctime));
    case Attribute::time_modify:
      return out(wire_time(file.mtime));
    default:
      return encode_constant(sources.compound, which, out);
  }
}

Task<> ensure_name_cached(Compound& compound, IdKind kind, uint32_t id) {
  if (compound.core.owners.needs_name_lookup(kind, id)) {
    co_await compound.allow_blocking();
    compound.core.owners.cache_name(kind, id);
  }
}

Task<Stat> read_aces(Compound& compound, Position& position, std::vector<Ace>& aces) {
  fs::Result<fs::Acls> acls = fs::Acls{fs::Acl::from_mode(position.file.attributes->mode)};
  if (position.files) {
    fs::FileRef file{position.file.id};
    acls = co_await position.files->get_acls(file);
  }
  if (!acls) {
    co_return acls.error() == fs::Errc::not_supported ? Stat::attrnotsupp : to_wire(acls.error());
  }
  const std::array<const fs::Acl*, 2> parts{&acls->access,
                                            acls->defaults ? &*acls->defaults : &acls->access};
  for (const fs::Acl* part : parts) {
    for (const auto& entry : part->users) {
      co_await ensure_name_cached(compound, IdKind::user, entry.first);
    }
    for (const auto& entry : part->groups) {
      co_await ensure_name_cached(compound, IdKind::group, entry.first);
    }
  }
  aces = to_aces(*acls, position.file.attributes->type == fs::FileType::directory,
                 compound.core.owners);
  co_return Stat::ok;
}

// Fetches the values that need a further call to the back end or the user database.
Task<Stat> fetch_sources(Compound& compound, Position& position, Bitmap wanted,
                         AttributeSources& sources) {
  fs::FileRef file{position.file.id};
  if (position.files && wanted.has_any(usage_attributes)) {
    const fs::Result<fs::Usage> usage = co_await position.files->usage(file);
    if (!usage) {
      co_return to_wire(usage.error());
    }
    sources.usage = *usage;
  }
  if (position.files && wanted.has_any(limit_attributes)) {
    const fs::Result<fs::Limits> limits = co_await position.files->limits(file);
    if (!limits) {
      co_return to_wire(limits.error());
    }
    sources.limits = *limits;
  }
  if (position.files && wanted.has(Attribute::xattr_support)) {
    const std::string any_name = "a";
    const fs::Result<std::string> value = co_await position.files->get_xattr(file, any_name);
    sources.has_xattrs = value.error() != fs::Errc::not_supported;
  }
  co_await ensure_name_cached(compound, IdKind::user, position.file.attributes->uid);
  co_await ensure_name_cached(compound, IdKind::group, position.file.attributes->gid);
  if (wanted.has(Attribute::acl)) {
    co_return co_await read_aces(compound, position, sources.aces);
  }
  co_return Stat::ok;
}

}  // namespace

Bitmap supported_attributes(uint32_t minor_version) {
  return minor_version < 2 ? of_minor_version_1 : of_minor_version_1 | of_minor_version_2;
}

Task<Stat> read_attributes(Compound& compound, Position& position, Bitmap wanted,
                           AttributeList& list) {
  list = {wanted & supported_attributes(compound.minor_version)};
  Stat status = Stat::inval;
  if (!list.present.has_any(write_only_attributes)) {
    status = co_await compound.need_attributes(position);
  }
  AttributeSources sources{compound, position};
  constexpr Bitmap separately_fetched =
      usage_attributes | limit_attributes | Bitmap{Attribute::acl, Attribute::xattr_support};
  if (!failed(status) &&
      (wanted.has_any(separately_fetched) || compound.core.settings.named_owners)) {
    status = co_await fetch_sources(compound, position, wanted, sources);
  }
  if (!failed(status)) {
    append_xdr(list.values, [&](xdr::Encoder& out) {
      list.present.for_each([&](Attribute which) { encode_attribute(sources, which, out); });
    });
  }
  co_return status;
}

AttributeList attributes_without_lookup(Bitmap wanted, Stat error, uint64_t number) {
  AttributeList list{
      wanted & Bitmap{Attribute::rdattr_error, Attribute::fileid, Attribute::mounted_on_fileid}};
  append_xdr(list.values, [&](xdr::Encoder& out) {
    list.present.for_each(
        [&](Attribute which) { which == Attribute::rdattr_error ? out(error) : out(number); });
  });
  return list;
}

}  // namespace rdmarpc::nfs4
