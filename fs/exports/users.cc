#include "fs/exports/users.h"

#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <chrono>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace rdmarpc::fs {
namespace {

Errc look_up_user(uid_t uid, std::optional<User>& user) {
  std::vector<char> buffer(64 << 10);
  passwd entry{};
  passwd* found = nullptr;
  const int error = ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  user.reset();
  if (found == nullptr) {
    return error == 0 || error == ENOENT || error == ESRCH ? Errc::ok : Errc::try_later;
  }
  std::vector<uint32_t> groups;
  int count = 16;
  do {
    groups.resize(static_cast<size_t>(count));
  } while (::getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0 &&
           static_cast<size_t>(count) > groups.size());
  groups.resize(static_cast<size_t>(count));
  user = User{entry.pw_gid, std::move(groups)};
  return Errc::ok;
}

class UserCache {
 public:
  Errc find(uid_t uid, bool may_block, std::optional<User>& user) {
    const auto now = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    if (may_block && (now > expiry_ || users_.size() >= max_users)) {
      users_.clear();
      expiry_ = now + lifetime;
    }
    if (const auto found = users_.find(uid); found != users_.end() && now <= expiry_) {
      user = found->second;
      return Errc::ok;
    }
    if (!may_block) {
      return Errc::try_later;
    }
    lock.unlock();
    const Errc status = look_up_user(uid, user);
    lock.lock();
    if (!failed(status)) {
      users_[uid] = user;
    }
    return status;
  }

 private:
  static constexpr size_t max_users = 16384;
  static constexpr std::chrono::seconds lifetime{60};

  std::mutex mutex_;
  std::chrono::steady_clock::time_point expiry_;
  std::unordered_map<uid_t, std::optional<User>> users_;
};

}  // namespace

Errc find_user(uid_t uid, bool may_block, std::optional<User>& user) {
  static UserCache cache;
  return cache.find(uid, may_block, user);
}

}  // namespace rdmarpc::fs
