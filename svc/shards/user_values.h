#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <typeindex>

namespace rdmarpc::svc {

/// The values that programs keep with a connection or a session, one of each type.
class UserValues {
 public:
  /// After release(), each call makes a value that only the caller has.
  std::shared_ptr<void> find(std::type_index type, std::shared_ptr<void> (*make)()) {
    const std::lock_guard lock(mutex_);
    if (released_) {
      return make();
    }
    std::shared_ptr<void>& value = values_[type];
    if (!value) {
      value = make();
    }
    return value;
  }

  void release() {
    // The values are destroyed after the lock is released, since their destructors are users' code.
    decltype(values_) values;
    const std::lock_guard lock(mutex_);
    released_ = true;
    values.swap(values_);
  }

 private:
  std::mutex mutex_;
  bool released_ = false;
  std::map<std::type_index, std::shared_ptr<void>> values_;
};

}  // namespace rdmarpc::svc
