#pragma once

#include <concepts>
#include <memory>
#include <utility>

namespace rdmarpc {

/// A move-only `void()` function. It allocates, so it is for slow paths.
class Job {
 public:
  Job() = default;
  template <std::invocable F>
    requires(!std::same_as<F, Job>)
  Job(F function) : body_(std::make_unique<Holder<F>>(std::move(function))) {}

  explicit operator bool() const { return body_ != nullptr; }
  void operator()() { body_->run(); }

 private:
  struct Body {
    virtual ~Body() = default;
    virtual void run() = 0;
  };

  template <class F>
  struct Holder final : Body {
    explicit Holder(F held) : function(std::move(held)) {}
    void run() override { function(); }
    F function;
  };

  std::unique_ptr<Body> body_;
};

}  // namespace rdmarpc
