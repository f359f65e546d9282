// The library reaches the Loop behind a public Executor through ExecutorAccess.
#pragma once

#include "rdmarpc/executor.h"
#include "runtime/loop.h"

namespace rdmarpc::detail {

struct LoopReference {
  std::weak_ptr<Loop> loop;
};

struct ExecutorAccess {
  static Executor make(std::weak_ptr<Loop> loop) {
    Executor executor;
    executor.loop_ = std::make_shared<LoopReference>(LoopReference{std::move(loop)});
    return executor;
  }

  /// Returns null once the loop has been destroyed.
  static std::shared_ptr<Loop> loop_of(const Executor& executor) {
    return executor.loop_ ? executor.loop_->loop.lock() : nullptr;
  }
};

}  // namespace rdmarpc::detail
