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

  explicit Allowance(Account& account) : account_(&account) {}
  Allowance(Allowance&& other) noexcept
      : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Allowance() { set(0); }

  bool permits(size_t bytes) const {
    return bytes <= bytes_ || account_->used.load() + (bytes - bytes_) <= account_->limit;
  }
  void set(size_t bytes) {
    if (bytes != bytes_) {
      account_->used += bytes - std::exchange(bytes_, bytes);
    }
  }

 private:
  Account* account_;
  size_t bytes_ = 0;
};

}  // namespace rdmarpc
