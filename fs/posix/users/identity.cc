#include "fs/posix/users/identity.h"

#include <grp.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs::posix {
namespace {

// libc's wrappers would change every thread. The effective uid is changed, and not only the file
// system one, because that also drops CAP_SYS_RESOURCE, which overrides quotas.
#ifdef SYS_setresuid32
constexpr long setresuid_call = SYS_setresuid32;
constexpr long setresgid_call = SYS_setresgid32;
constexpr long setgroups_call = SYS_setgroups32;
#else
constexpr long setresuid_call = SYS_setresuid;
constexpr long setresgid_call = SYS_setresgid;
constexpr long setgroups_call = SYS_setgroups;
#endif

bool set_uid(uid_t uid) { return ::syscall(setresuid_call, no_id, uid, no_id) == 0; }
bool set_gid(gid_t gid) { return ::syscall(setresgid_call, no_id, gid, no_id) == 0; }
bool set_groups(const std::vector<uint32_t>& groups) {
  return ::syscall(setgroups_call, groups.size(), groups.data()) == 0;
}

struct Process {
  Credentials identity{::geteuid(), ::getegid(), {}};
  bool switches = false;

  Process() {
    identity.groups.resize(static_cast<size_t>(std::max(::getgroups(0, nullptr), 0)));
    const int count = ::getgroups(static_cast<int>(identity.groups.size()), identity.groups.data());
    identity.groups.resize(static_cast<size_t>(std::max(count, 0)));
    // Switching back needs real uid 0. SECBIT_NO_SETUID_FIXUP would leave callers our capabilities.
    switches = identity.uid == 0 && ::getuid() == 0 &&
               (::prctl(PR_GET_SECUREBITS) & SECBIT_NO_SETUID_FIXUP) == 0 &&
               set_groups(identity.groups) && set_uid(1) && set_uid(0);
  }
};

const Process& process() {
  static const Process instance;
  return instance;
}

uint64_t count_mapped_uids() {
  std::ifstream map("/proc/self/uid_map");
  uint64_t ids = 0;
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    ids += count;
  }
  return ids;
}

// Root of a user namespace with one id is just an ordinary user outside it.
bool is_root_over_others() { return process().identity.uid == 0 && count_mapped_uids() != 1; }

void check_without_privilege(const ExportOptions& options) {
  const Credentials& own = process().identity;
  if (options.squash != Squash::none && is_root_over_others()) {
    throw Error(fmt::format(
        "cannot export {}: this process is root but may not change its ids, so its clients would "
        "act as root; grant CAP_SETUID and CAP_SETGID, or run as an ordinary user",
        options.path));
  }
  if (options.squash == Squash::none && own.uid != 0) {
    throw InvalidArgument(fmt::format(
        "cannot export {} with no_root_squash: only root can act as root; leave it out, or let "
        "every client act as uid {} with all_squash",
        options.path, own.uid));
  }
  const auto is_honoured = [&](const std::optional<uint32_t>& wanted, uint32_t own_id) {
    return !wanted || (options.squash == Squash::all && wanted == own_id);
  };
  if (!is_honoured(options.anonymous_uid, own.uid) ||
      !is_honoured(options.anonymous_gid, own.gid)) {
    throw InvalidArgument(fmt::format(
        "cannot export {} with anonuid or anongid: only root can act as other users; leave them "
        "out, and to let every client act as uid {} write all_squash",
        options.path, own.uid));
  }
}

template <class Step>
void restore(Step step) {
  // Restoring our ids can fail only for lack of memory. The thread must never keep the caller's.
  while (!step()) {
    if (errno != ENOMEM && errno != EAGAIN) {
      std::abort();
    }
  }
}

}  // namespace

const Credentials& own_credentials() { return process().identity; }

bool may_be_unmapped_id(uint32_t id) {
  static const bool sees_all = count_mapped_uids() == UINT32_MAX;
  return id == no_id || (id == nobody && !sees_all);
}

void check_identities(const ExportOptions& options) {
  may_be_unmapped_id(nobody);  // Its first use reads a file, which is not for a shard to do.
  if (!acts_as_callers()) {
    check_without_privilege(options);
    return;
  }
  const uid_t uid = options.anonymous_uid.value_or(nobody);
  const gid_t gid = options.anonymous_gid.value_or(nobody);
  if (uid == no_id || gid == no_id || failed(ActAs({uid, gid, {}}).status())) {
    throw Error(fmt::format(
        "cannot export {}: there is no uid {} with gid {} here; choose other anonymous ids",
        options.path, uid, gid));
  }
}

ActAs::ActAs(const Credentials& identity, Ids ids) {
  if (identity.guest) {
    return;
  }
  const Credentials& own = process().identity;
  const auto note_change = [this](bool done) {
    if (!done) {
      status_ = errno == ENOMEM || errno == EAGAIN ? Errc::try_later : Errc::access_denied;
    }
    return done;
  };
  // Groups decide nothing for root.
  groups_changed_ = ids == Ids::all && identity.uid != 0 && identity.groups != own.groups &&
                    note_change(set_groups(identity.groups));
  gid_changed_ = ids == Ids::all && identity.gid != own.gid && note_change(set_gid(identity.gid));
  uid_changed_ = identity.uid != own.uid && note_change(set_uid(identity.uid));
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the first process() can throw, and it has run
ActAs::~ActAs() {
  const Credentials& own = process().identity;
  restore([&] { return !uid_changed_ || set_uid(own.uid); });
  restore([&] { return !gid_changed_ || set_gid(own.gid); });
  restore([&] { return !groups_changed_ || set_groups(own.groups); });
}

}  // namespace rdmarpc::fs::posix

bool rdmarpc::fs::acts_as_callers() { return posix::process().switches; }
