#include "xprt/fabric/managed_endpoint.h"

namespace rdmarpc::xprt::fabric {

void ManagedEndpoint::run_off_loop(Job work, Job then) {
  running_job_ = true;
  loop_.offload(std::move(work), [this, then = std::move(then)]() mutable {
    running_job_ = false;
    closed_ ? destroy_.schedule(loop_) : then();
  });
}

void ManagedEndpoint::attach(Events& events) {
  endpoint_->attach(events);
  attached_ = true;
}

void ManagedEndpoint::close(bool fault) {
  closed_ = true;
  if (attached_) {
    if (fault) {
      endpoint_->abandon_output();
    }
    endpoint_->detach();
  } else if (running_job_) {
    endpoint_->cancel_open();
  }
  if (!running_job_) {
    destroy_.schedule(loop_);
  }
}

void ManagedEndpoint::destroy() {
  loop_.offload(
      [endpoint = std::move(endpoint_), teardown_job = owner_.make_teardown_job()]() mutable {
        teardown_job();
        endpoint.reset();
      },
      [this] { owner_.endpoint_destroyed(); });
}

}  // namespace rdmarpc::xprt::fabric
