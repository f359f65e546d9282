#pragma once

#include "xprt/fabric/fabric.h"
#include "xprt/fabric/verbs/cm_id.h"
#include "xprt/fabric/verbs/device.h"
#include "xprt/fabric/verbs/listen_policy.h"

namespace rdmarpc::xprt::fabric::verbs {

class VerbsListener final : public Listener {
 public:
  /// Throws as Fabric::listen() does.
  VerbsListener(Loop& loop, const Address& address, unsigned backlog, TransportOptions options,
                ListenerEvents& events);

  Address address() const override { return address_; }
  size_t queue_bytes(QueueSizes sizes) const override;
  std::vector<unsigned> numa_nodes() const override;

 private:
  int try_listen(const Address& address, unsigned backlog);
  bool take_events();
  void take_request(CmEvent& event);
  void check_device();
  void check_new_devices();
  void report_lost(std::string reason);

  const TransportOptions options_;
  ListenerEvents& events_;
  std::optional<CmId> id_;
  Address address_;
  std::optional<Watch> watch_;
  DeviceWatch device_watch_;
  /// Only a wildcard listener has this, since it also listens on devices that are added later.
  std::optional<NewDeviceWatch> new_device_watch_;
};

}  // namespace rdmarpc::xprt::fabric::verbs
