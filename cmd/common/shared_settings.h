// The settings that the daemon and the client both have.
#pragma once

#include "cmd/common/setting.h"
#include "rdmarpc/log.h"
#include "rdmarpc/options.h"

namespace rdmarpc::cmd {

enum class Role { server, client };

/// Returns the settings that have an effect in `role`.
SettingGroup transport_settings(TransportOptions& options, Role role);

Setting log_level_setting(LogLevel& level);

}  // namespace rdmarpc::cmd
