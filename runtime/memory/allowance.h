#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace rdmarpc {

/// Bytes that count against a shared limit until this is destroyed.
class Allowance {
 public:
  struct Account {
    std::atomic<size_t> used{0};
    size_t limit = 0;
  };

  /// With `client`, that account is charged too, and may hold no more than `account` has free.
  explicit Allowance(Account& account, Account* client = nullptr)
      : account_(&account), client_(client) {}
  Allowance(Allowance&& other) noexcept
      : account_(other.account_), client_(other.client_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Allowance() { set(0); }

  bool permits(size_t bytes) const {
    const size_t kept_free = client_ != nullptr ? client_->used.load() : 0;
    return bytes <= bytes_ || account_->used + kept_free + (bytes - bytes_) <= account_->limit;
  }
  void set(size_t bytes) {
    if (const size_t change = bytes - std::exchange(bytes_, bytes); change != 0) {
      account_->used += change;
      if (client_ != nullptr) {
        client_->used += change;
      }
    }
  }

 private:
  Account* account_;
  Account* client_;
  size_t bytes_ = 0;
};

}  // namespace rdmarpc
