#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rdmarpc::xprt::fabric::iwarp {

/// A Fifo is a contiguous queue that grows on use and then allocates no more. Items are numbered
/// from the first that was ever pushed, so a number stays good where a reference would not.
template <class T>
class Fifo {
 public:
  uint64_t head() const { return head_; }
  uint64_t tail() const { return base_ + items_.size(); }
  size_t size() const { return tail() - head_; }
  bool empty() const { return head_ == tail(); }

  T& operator[](uint64_t number) { return items_[number - base_]; }
  T& front() { return (*this)[head_]; }
  std::span<const T> range(uint64_t first, size_t count) const {
    return std::span(items_).subspan(first - base_, count);
  }

  void push(const T& item) { items_.push_back(item); }
  void append(std::span<const T> items) { items_.insert(items_.end(), items.begin(), items.end()); }

  void pop(size_t count = 1) {
    head_ += count;
    // Moving no more items than were popped keeps the cost of each constant.
    if (head_ - base_ >= size()) {
      erase_popped();
    }
  }

  void shrink() {
    erase_popped();
    items_ = std::vector<T>(items_);
  }

 private:
  void erase_popped() {
    items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(head_ - base_));
    base_ = head_;
  }

  std::vector<T> items_;
  uint64_t base_ = 0;
  uint64_t head_ = 0;
};

}  // namespace rdmarpc::xprt::fabric::iwarp
