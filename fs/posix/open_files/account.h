#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

namespace rdmarpc::fs::posix {

/// Counts the descriptors or mappings of an export, a storage domain or the server. What it holds
/// also counts in the account above it.
class Account {
 public:
  explicit Account(std::shared_ptr<Account> parent = nullptr) : parent_(std::move(parent)) {
    if (parent_) {
      ++parent_->children_;
    }
  }
  ~Account() {
    if (parent_) {
      --parent_->children_;
    }
  }
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;

  size_t held() const { return held_; }

  /// How much this may hold if its parent may hold `total`. If it has siblings, that is three
  /// quarters of what they leave, so that an account which never releases anything cannot take
  /// everything.
  size_t share_of(size_t total) const {
    const size_t own = held_;
    const size_t others = std::max<size_t>(parent_->held_, own) - own;
    const size_t left = total - std::min(others, total);
    return parent_->children_ == 1 ? left : left - left / 4;
  }

 private:
  friend class Charge;

  const std::shared_ptr<Account> parent_;
  std::atomic<size_t> held_{0};
  std::atomic<size_t> children_{0};
};

/// One unit that is held on an account, which must outlive it. Declare it before what it counts, so
/// that a close which hangs stays counted.
class Charge {
 public:
  explicit Charge(Account& account) : account_(account) {
    for (Account* each = &account_; each != nullptr; each = each->parent_.get()) {
      ++each->held_;
    }
  }
  ~Charge() {
    for (Account* each = &account_; each != nullptr; each = each->parent_.get()) {
      --each->held_;
    }
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

 private:
  Account& account_;
};

}  // namespace rdmarpc::fs::posix
