#include "programs/nfs3/server/identity.h"

#include <grp.h>
#include <linux/securebits.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <unordered_map>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::nfs3 {
namespace {

constexpr uint32_t no_id = UINT32_MAX;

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
bool set_groups(const Identity::Groups& groups) {
  return ::syscall(setgroups_call, groups.size(), groups.data()) == 0;
}

struct Process {
  Identity identity{::geteuid(), ::getegid(), {}};
  bool switches = false;

  Process() {
    identity.groups.resize(static_cast<size_t>(std::max(::getgroups(0, nullptr), 0)));
    const int count = ::getgroups(static_cast<int>(identity.groups.size()), identity.groups.data());
    identity.groups.resize(static_cast<size_t>(std::max(count, 0)));
    // The real uid is the way back, and without the fix-up a caller would keep our capabilities.
    switches = identity.uid == 0 && ::getuid() == 0 &&
               (::prctl(PR_GET_SECUREBITS) & SECBIT_NO_SETUID_FIXUP) == 0 &&
               set_groups(identity.groups) && set_uid(1) && set_uid(0);
  }
};

const Process& process() {
  static const Process instance;
  return instance;
}

// Root of a user namespace with one id is just an ordinary user outside it.
bool is_root_over_others() {
  std::ifstream map("/proc/self/uid_map");
  uint64_t ids = 0;
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    ids += count;
  }
  return process().identity.uid == 0 && ids != 1;
}

NfsStat look_up_groups(uid_t uid, Identity::Groups& groups) {
  std::vector<char> buffer(64 << 10);
  passwd entry{};
  passwd* user = nullptr;
  const int error = ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &user);
  groups.clear();
  if (user == nullptr) {
    return error == 0 || error == ENOENT || error == ESRCH ? NfsStat::ok : NfsStat::jukebox;
  }
  int count = 16;
  do {
    groups.resize(static_cast<size_t>(count));
  } while (::getgrouplist(user->pw_name, user->pw_gid, groups.data(), &count) < 0 &&
           static_cast<size_t>(count) > groups.size());
  groups.resize(static_cast<size_t>(count));
  return NfsStat::ok;
}

class GroupCache {
 public:
  NfsStat find(uid_t uid, Identity::Groups& groups) {
    const auto now = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    if (now > expiry_ || users_.size() >= max_users) {
      users_.clear();
      expiry_ = now + lifetime;
    }
    if (const auto found = users_.find(uid); found != users_.end()) {
      groups = found->second;
      return NfsStat::ok;
    }
    lock.unlock();
    const NfsStat status = look_up_groups(uid, groups);
    lock.lock();
    if (!failed(status)) {
      users_[uid] = groups;
    }
    return status;
  }

 private:
  static constexpr size_t max_users = 16384;
  static constexpr std::chrono::seconds lifetime{60};

  std::mutex mutex_;
  std::chrono::steady_clock::time_point expiry_;
  std::unordered_map<uid_t, Identity::Groups> users_;
};

template <class Step>
void restore(Step step) {
  // Going back to our own ids can only lack memory. Going on as someone else is never right.
  while (!step()) {
    if (errno != ENOMEM && errno != EAGAIN) {
      std::abort();
    }
  }
}

}  // namespace

bool acts_as_callers() { return process().switches; }

void check_identities(const ExportOptions& options) {
  if (!acts_as_callers()) {
    if (options.squash != Squash::none && is_root_over_others()) {
      throw Error(fmt::format(
          "cannot export {}: this process is root but may not change its ids, so every client "
          "would act as root; grant CAP_SETUID and CAP_SETGID, or run as an ordinary user",
          options.path));
    }
    return;
  }
  if (options.anonymous_uid == no_id || options.anonymous_gid == no_id ||
      failed(ActAs({options.anonymous_uid, options.anonymous_gid, {}}).status())) {
    throw Error(fmt::format(
        "cannot export {}: there is no uid {} with gid {} here; choose other anonymous ids",
        options.path, options.anonymous_uid, options.anonymous_gid));
  }
}

NfsStat identify_caller(const ExportOptions& options, const AuthSys* credential,
                        Identity& identity) {
  if (!acts_as_callers()) {
    identity = process().identity;
    return NfsStat::ok;
  }
  if (credential == nullptr || options.squash == Squash::all) {
    identity = {options.anonymous_uid, options.anonymous_gid, {}};
    return NfsStat::ok;
  }
  // To the kernel, -1 means "leave it as it is", which would be root.
  const auto squashed = [&](uint32_t id, uint32_t anonymous) {
    return id == no_id || (id == 0 && options.squash == Squash::root) ? anonymous : id;
  };
  identity.uid = squashed(credential->uid, options.anonymous_uid);
  identity.gid = squashed(credential->gid, options.anonymous_gid);
  if (options.manage_groups) {
    static GroupCache cache;
    if (const NfsStat status = cache.find(identity.uid, identity.groups); failed(status)) {
      return status;
    }
  } else {
    identity.groups.assign(credential->groups().begin(), credential->groups().end());
  }
  for (gid_t& group : identity.groups) {
    group = squashed(group, options.anonymous_gid);
  }
  return NfsStat::ok;
}

ActAs::ActAs(const Identity& identity) {
  const Identity& own = process().identity;
  const auto note_change = [this](bool done) {
    if (!done) {
      status_ = errno == ENOMEM || errno == EAGAIN ? NfsStat::jukebox : NfsStat::acces;
    }
    return done;
  };
  // Groups decide nothing for root.
  groups_changed_ = identity.uid != 0 && identity.groups != own.groups &&
                    note_change(set_groups(identity.groups));
  gid_changed_ = identity.gid != own.gid && note_change(set_gid(identity.gid));
  uid_changed_ = identity.uid != own.uid && note_change(set_uid(identity.uid));
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the first process() can throw, and it has run
ActAs::~ActAs() {
  const Identity& own = process().identity;
  restore([&] { return !uid_changed_ || set_uid(own.uid); });
  restore([&] { return !gid_changed_ || set_gid(own.gid); });
  restore([&] { return !groups_changed_ || set_groups(own.groups); });
}

}  // namespace rdmarpc::nfs3
