#include "programs/nfs4/server/acl_mapping.h"
#include "programs/nfs4/server/attributes.h"

namespace rdmarpc::nfs4 {
namespace {

constexpr Bitmap of_usage{Attribute::files_avail, Attribute::files_free, Attribute::files_total,
                          Attribute::space_avail, Attribute::space_free, Attribute::space_total};
constexpr Bitmap of_limits{Attribute::maxlink, Attribute::maxname};
constexpr Bitmap of_minor_version_2{Attribute::change_attr_type, Attribute::mode_umask,
                                    Attribute::xattr_support};
constexpr Bitmap of_minor_version_1 = of_usage | of_limits |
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

/// What the values are taken from. The last four are read only if they are wanted.
struct Facts {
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

// A client shows a root under this number until it has mounted it. Roots have like inode numbers.
uint64_t number_in_parent(const Position& position, uint64_t own) {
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

void encode_attribute(const Facts& facts, Attribute which, xdr::Encoder& out) {
  const Position& position = facts.position;
  const fs::Attributes& file = *position.file.attributes;
  const Owners& owners = facts.compound.core.owners;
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
      return out(facts.aces);
    case Attribute::xattr_support:
      return out(facts.has_xattrs);
    case Attribute::filehandle:
      return out(xdr::Opaque{position.handle.bytes()});
    case Attribute::fileid:
      return out(number);
    case Attribute::mounted_on_fileid:
      return out(number_in_parent(position, number));
    case Attribute::files_avail:
      return out(facts.usage.available_files);
    case Attribute::files_free:
      return out(facts.usage.free_files);
    case Attribute::files_total:
      return out(facts.usage.total_files);
    case Attribute::space_avail:
      return out(facts.usage.available_bytes);
    case Attribute::space_free:
      return out(facts.usage.free_bytes);
    case Attribute::space_total:
      return out(facts.usage.total_bytes);
    case Attribute::maxlink:
      return out(facts.limits.max_links);
    case Attribute::maxname:
      return out(facts.limits.max_name);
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
      return encode_constant(facts.compound, which, out);
  }
}

Task<> learn_name(Compound& compound, IdKind kind, uint32_t id) {
  if (compound.core.owners.needs_learning(kind, id)) {
    co_await compound.allow_blocking();
    compound.core.owners.learn(kind, id);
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
      co_await learn_name(compound, IdKind::user, entry.first);
    }
    for (const auto& entry : part->groups) {
      co_await learn_name(compound, IdKind::group, entry.first);
    }
  }
  aces = to_aces(*acls, position.file.attributes->type == fs::FileType::directory,
                 compound.core.owners);
  co_return Stat::ok;
}

// Gathers what takes an operation of its own.
Task<Stat> gather_facts(Compound& compound, Position& position, Bitmap wanted, Facts& facts) {
  fs::FileRef file{position.file.id};
  if (position.files && wanted.has_any(of_usage)) {
    const fs::Result<fs::Usage> usage = co_await position.files->usage(file);
    if (!usage) {
      co_return to_wire(usage.error());
    }
    facts.usage = *usage;
  }
  if (position.files && wanted.has_any(of_limits)) {
    const fs::Result<fs::Limits> limits = co_await position.files->limits(file);
    if (!limits) {
      co_return to_wire(limits.error());
    }
    facts.limits = *limits;
  }
  if (position.files && wanted.has(Attribute::xattr_support)) {
    const std::string any_name = "a";
    const fs::Result<std::string> value = co_await position.files->get_xattr(file, any_name);
    facts.has_xattrs = value.error() != fs::Errc::not_supported;
  }
  co_await learn_name(compound, IdKind::user, position.file.attributes->uid);
  co_await learn_name(compound, IdKind::group, position.file.attributes->gid);
  if (wanted.has(Attribute::acl)) {
    co_return co_await read_aces(compound, position, facts.aces);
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
    status = co_await compound.describe(position);
  }
  Facts facts{compound, position};
  constexpr Bitmap of_other_operations =
      of_usage | of_limits | Bitmap{Attribute::acl, Attribute::xattr_support};
  if (!failed(status) &&
      (wanted.has_any(of_other_operations) || compound.core.settings.named_owners)) {
    status = co_await gather_facts(compound, position, wanted, facts);
  }
  if (!failed(status)) {
    append_xdr(list.values, [&](xdr::Encoder& out) {
      list.present.for_each([&](Attribute which) { encode_attribute(facts, which, out); });
    });
  }
  co_return status;
}

AttributeList unreachable_attributes(Bitmap wanted, Stat error, uint64_t number) {
  AttributeList list{
      wanted & Bitmap{Attribute::rdattr_error, Attribute::fileid, Attribute::mounted_on_fileid}};
  append_xdr(list.values, [&](xdr::Encoder& out) {
    list.present.for_each(
        [&](Attribute which) { which == Attribute::rdattr_error ? out(error) : out(number); });
  });
  return list;
}

}  // namespace rdmarpc::nfs4
