#include "programs/nfs4/server/owners.h"

#include <grp.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <climits>
#include <memory>
#include <mutex>

namespace rdmarpc::nfs4 {
namespace {

constexpr size_t max_cached_names = 65536;
constexpr size_t max_owner_text = 255;
constexpr std::chrono::seconds name_lifetime{60};
// The buffer is large, since a group's entry lists its members.
constexpr size_t database_entry_size = size_t{1} << 20;

std::string domain_of_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  const std::string_view text(name.data());
  const size_t dot = text.find('.');
  return std::string(dot == std::string_view::npos ? "localdomain" : text.substr(dot + 1));
}

// `find` is getpwnam_r(3) or a similar function, and `take` picks a field of the entry.
template <class Entry, class Key, class Take>
auto find_entry(int (*find)(Key, Entry*, char*, size_t, Entry**), std::type_identity_t<Key> key,
                Take take) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(database_entry_size);
  Entry entry{};
  Entry* found = nullptr;
  find(key, &entry, buffer.get(), database_entry_size, &found);
  return found != nullptr ? std::optional(take(entry)) : std::nullopt;
}

}  // namespace

Owners::Owners(std::string domain, bool gives_names)
    : domain_(domain.empty() ? domain_of_host() : std::move(domain)), gives_names_(gives_names) {}

std::optional<uint32_t> Owners::id_of(IdKind kind, const std::string& text) const {
  if (!is_name(text)) {
    uint32_t id = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
    // To the kernel, an id of all ones means "leave it as it is".
    const bool is_id = error == std::errc() && end == text.data() + text.size() && id != UINT32_MAX;
    return is_id ? std::optional(id) : std::nullopt;
  }
  const size_t at = text.rfind('@');
  if (text.size() > max_owner_text || text.find('\0') != std::string::npos ||
      ::strcasecmp(text.c_str() + at + 1, domain_.c_str()) != 0) {
    return std::nullopt;
  }
  const std::string name = text.substr(0, at);
  return kind == IdKind::user ? find_entry(::getpwnam_r, name.c_str(),
                                           [](const passwd& user) { return user.pw_uid; })
                              : find_entry(::getgrnam_r, name.c_str(),
                                           [](const group& entry) { return entry.gr_gid; });
}

bool Owners::needs_name_lookup(IdKind kind, uint32_t id) const {
  if (!gives_names_) {
    return false;
  }
  const std::shared_lock lock(mutex_);
  const auto found = names_.find({kind, id});
  return found == names_.end() || found->second.expiry < std::chrono::steady_clock::now();
}

void Owners::cache_name(IdKind kind, uint32_t id) {
  const std::optional<std::string> name =
      kind == IdKind::user
          ? find_entry(::getpwuid_r, id,
                       [](const passwd& user) { return std::string(user.pw_name); })
          : find_entry(::getgrgid_r, id,
                       [](const group& entry) { return std::string(entry.gr_name); });
  const bool fits = name && name->size() + 1 + domain_.size() <= max_owner_text;
  const std::lock_guard lock(mutex_);
  if (names_.size() >= max_cached_names) {
    names_.clear();
  }
  names_[{kind, id}] = {fits ? *name + "@" + domain_ : std::to_string(id),
                        std::chrono::steady_clock::now() + name_lifetime};
}

std::string Owners::text_of(IdKind kind, uint32_t id) const {
  if (gives_names_) {
    const std::shared_lock lock(mutex_);
    if (const auto found = names_.find({kind, id}); found != names_.end()) {
      return found->second.text;
    }
  }
  return std::to_string(id);
}

}  // namespace rdmarpc::nfs4
