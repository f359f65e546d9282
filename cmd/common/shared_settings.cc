#include "cmd/common/shared_settings.h"

namespace rdmarpc::cmd {

SettingGroup transport_settings(TransportOptions& options, Role role) {
  std::vector<Setting> rows{
      setting("max-payload", options.max_payload, Size{}, "The most data in one call or reply"),
      setting("credits", options.credits, Number{}, "The most calls in flight on a connection"),
      setting("inline-send", options.inline_send, Size{}, "The largest Send to offer to make"),
      setting("inline-receive", options.inline_receive, Size{},
              "The largest Send to offer to take"),
      setting("send-queue-depth", options.send_queue_depth, Number{},
              "Work requests in a send queue"),
      setting("max-chunks", options.max_chunks, Number{},
              "The most chunks in a Read or Write list"),
      setting("max-segments", options.max_segments, Number{}, "The most segments in a chunk"),
      setting("remote-invalidation", options.remote_invalidation,
              "Do not offer remote invalidation"),
      setting("handshake-timeout", options.handshake_timeout, Duration{},
              "How long connecting may take"),
      setting("stall-timeout", options.stall_timeout, Duration{},
              "How long a transfer may make no progress"),
      setting("spin", options.spin, Duration{}, "How long a thread polls before it sleeps"),
      setting("type-of-service", options.type_of_service, Number{},
              "The IP byte that selects RoCE's traffic class"),
      setting("ack-timeout", options.ack_timeout, Number{},
              "Wait 4.096us * 2^N for an acknowledgement"),
      setting("completion-vectors", options.completion_vectors, NumberList{},
              "The device's vectors to use, like 0-3,8"),
      setting("relaxed-ordering", options.relaxed_ordering,
              "Keep a device's accesses to memory in order"),
      setting("numa-placement", options.numa_placement, "Do not keep to a device's NUMA node"),
  };
  if (role == Role::server) {
    rows.push_back(setting("backchannel-credits", options.backchannel_credits, Number{},
                           "The most callbacks in flight on a connection"));
    rows.push_back(setting("idle-timeout", options.idle_timeout, Duration{},
                           "Close a connection idle this long; 0: never"));
    rows.push_back(setting("crc", options.crc, Choice{"off|on"},
                           "Require CRC32c on rdma+tcp [off: if a client asks]"));
  } else {
    rows.push_back(setting("memory-windows", options.memory_windows,
                           "Register each chunk in place of copying it"));
    rows.push_back(setting("crc", options.crc, Choice{"off|on"},
                           "CRC32c on rdma+tcp [on, except on loopback]"));
    rows.push_back(
        setting("mpa-revision", options.mpa_revision, Number{}, "The MPA revision on rdma+tcp"));
  }
  return {"Transport", std::move(rows)};
}

Setting log_level_setting(LogLevel& level) {
  return setting("log-level", level, Choice{"debug|info|warning|error|off"},
                 "What to log to standard error");
}

}  // namespace rdmarpc::cmd
