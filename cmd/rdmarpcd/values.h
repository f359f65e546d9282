// The daemon's settings as they were written, and where. The defaults, the file, the command line
// and rdmarpcctl each give some, and a Config is made from the result.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cmd/rdmarpcd/config.h"

namespace rdmarpc::cmd {

// The origins but "FILE:LINE".
constexpr const char* from_default = "default";
constexpr const char* from_flags = "command line";
constexpr const char* from_operator = "rdmarpcctl";

struct Value {
  /// What Setting::parse gets in one call.
  struct Use {
    std::vector<std::string> words;
    std::string origin;
  };

  /// One, or one for each entry of a list.
  std::vector<Use> uses;
  std::string origin;
};

/// By the setting's name.
using Values = std::map<std::string, Value>;

/// The entry of Values for Config::revoked. It is no setting, so only rdmarpcctl can change it.
constexpr const char* revoked_key = "revoked";

/// Unless listeners were asked for, puts them where the allowed networks now are.
Values with_default_listeners(Values values);

/// The settings that have a key, bound to a Config of their own.
class Keys {
 public:
  /// Throws InvalidArgument.
  explicit Keys(const Values& values = {});
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;

  const Config& config() const { return config_; }
  const std::vector<Setting>& all() const { return settings_; }
  /// Null if there is none.
  const Setting* find(std::string_view key) const;
  /// Throws InvalidArgument, if there is none.
  const Setting& at(std::string_view key) const;

 private:
  Config config_;
  std::vector<Setting> settings_;
};

/// What the daemon was started with.
struct Sources {
  /// Empty if there is none.
  std::string file;
  Values flags;

  /// A flag for each setting, which checks its words and keeps them in `flags`.
  std::vector<SettingGroup> flag_settings();
  /// The flags, over the file as it is now, over the defaults. Throws Error.
  Values read() const;
};

/// Throws what starting would, as far as that shows without listening or changing anything. If a
/// line of the file is at fault, the error starts with it. The disks of the exports whose paths are
/// in `served` are left alone.
void check(const Values& values, const std::vector<std::string>& served = {});

}  // namespace rdmarpc::cmd
