#pragma once

#include <string>
#include <string_view>

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/nfs.h"

namespace rdmarpc::cmd {

/// An export as it was asked for, before the defaults for all exports apply.
struct Export {
  /// Throws InvalidArgument.
  static Export parse(std::string directory, std::string_view options_text = {});

  /// The path in here is as written, and may be relative.
  fs::ExportOptions options{};
  /// `rdmarpcctl config` shows the options as they were written.
  std::string options_text{};
  /// These say whether the export's own options decide, and not the defaults.
  bool states_read_only = false;
  bool states_squash = false;

  bool operator==(const Export& other) const {
    return options.path == other.options.path && options_text == other.options_text;
  }
};

/// The settings of the NFS server.
struct NfsSection {
  Entries<Export> exports;
  /// These two are the defaults for every export.
  bool read_only = false;
  bool root_squash = true;
  bool rpcbind = true;
  /// Config::service_options() fills in `max_payload`.
  nfs::ServiceOptions nfs;

  KeyGroup key_group();

  /// Fills in `read_only` and `squash` where the export does not state them.
  fs::ExportOptions with_defaults(const Export& entry) const;
};

}  // namespace rdmarpc::cmd
