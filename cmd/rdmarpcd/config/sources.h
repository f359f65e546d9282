#pragma once

#include <string>
#include <vector>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// What the daemon was started with. A reload reads these again.
struct Sources {
  /// This is empty without --config.
  std::string file;
  /// Of this Config, only the keys in its `origins` were given.
  Config flags;

  /// Returns a flag for each key. They parse into `flags`, and refer to this object.
  std::vector<SettingGroup> flag_settings();
  /// Reads the file and the exports files again. Flags override the file, which overrides the
  /// defaults. Throws Error.
  Config read() const;
};

}  // namespace rdmarpc::cmd
