#pragma once

#include <infiniband/verbs.h>

#include <span>

#include "xprt/fabric/verbs/owned.h"

namespace rdmarpc::xprt::fabric::verbs {

/// A DeviceList has the machine's RDMA devices of one moment. A device that is not opened is valid
/// only while the list lives.
class DeviceList {
 public:
  DeviceList() { list_.reset(ibv_get_device_list(&count_)); }

  bool failed() const { return !list_; }
  /// The span is empty if the listing failed.
  std::span<ibv_device* const> devices() const {
    return {list_.get(), failed() ? 0 : static_cast<size_t>(count_)};
  }

 private:
  Owned<ibv_device*, ibv_free_device_list> list_;
  int count_ = 0;
};

}  // namespace rdmarpc::xprt::fabric::verbs
