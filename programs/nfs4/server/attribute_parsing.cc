#include "programs/nfs4/server/acl_mapping.h"
#include "programs/nfs4/server/attributes.h"

namespace rdmarpc::nfs4 {
namespace {

constexpr Bitmap writable_attributes = write_only_attributes | exclusive_create_attributes;

/// These attributes name users and groups in text that is not yet mapped to ids.
struct GivenNames {
  std::optional<std::string> owner;
  std::optional<std::string> group;
  xdr::Bounded<std::vector<Ace>, max_aces> aces{};
};

fs::SetTime decode_new_time(xdr::Decoder& in) {
  bool is_given = false;
  Time time;
  if (in(is_given) && is_given && in(time)) {
    return {fs::SetTime::How::given, {time.seconds, time.nanoseconds}};
  }
  return {fs::SetTime::How::now};
}

void decode_attribute(Attribute which, xdr::Decoder& in, AttributeChanges& changes,
                      GivenNames& names) {
  fs::NewAttributes& wanted = changes.attributes;
  if (which == Attribute::size) {
    in(wanted.size.emplace());
  } else if (which == Attribute::acl) {
    in(names.aces);
  } else if (which == Attribute::mode) {
    in(wanted.mode.emplace());
  } else if (which == Attribute::mode_umask) {
    in(wanted.mode.emplace(), changes.umask);
  } else if (which == Attribute::owner || which == Attribute::owner_group) {
    in((which == Attribute::owner ? names.owner : names.group).emplace());
  } else {
    (which == Attribute::time_access_set ? wanted.atime : wanted.mtime) = decode_new_time(in);
  }
}

}  // namespace

Task<Stat> parse_attributes(Compound& compound, const AttributeList& list, bool is_directory,
                            AttributeChanges& changes) {
  const Bitmap& present = list.present;
  if (!(present - supported_attributes(compound.minor_version)).empty()) {
    co_return Stat::attrnotsupp;
  }
  if (!(present - writable_attributes).empty() ||
      (present.has(Attribute::mode) && present.has(Attribute::mode_umask))) {
    co_return Stat::inval;
  }
  xdr::Decoder in(list.values);
  GivenNames names;
  present.for_each([&](Attribute which) { decode_attribute(which, in, changes, names); });
  if (!in.ok() || !in.rest().empty()) {
    co_return Stat::badxdr;
  }
  fs::NewAttributes& wanted = changes.attributes;
  if (wanted.mode > 07777U || changes.umask > 0777) {
    co_return Stat::inval;
  }
  if (Owners::is_name(names.owner.value_or("") + names.group.value_or("")) ||
      has_names(names.aces.value)) {
    co_await compound.allow_blocking();
  }
  const Owners& owners = compound.core.owners;
  wanted.uid = names.owner ? owners.id_of(IdKind::user, *names.owner) : std::nullopt;
  wanted.gid = names.group ? owners.id_of(IdKind::group, *names.group) : std::nullopt;
  if ((names.owner && !wanted.uid) || (names.group && !wanted.gid)) {
    co_return Stat::badowner;
  }
  co_return present.has(Attribute::acl)
      ? from_aces(names.aces.value, is_directory, owners, changes.acls.emplace())
      : Stat::ok;
}

}  // namespace rdmarpc::nfs4
