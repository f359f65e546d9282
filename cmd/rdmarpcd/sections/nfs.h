#pragma once

#include <string>
#include <string_view>

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/nfs.h"

namespace rdmarpc::cmd {

/// The lock manager and version 4 give this as the reason why they are unavailable while nothing is
/// exported.
inline constexpr const char* no_exports = "nothing is exported; add an export";

/// An export as it was asked for, before the defaults for all exports apply.
struct Export {
  /// Throws InvalidArgument.
  static Export parse(std::string directory, std::string_view options_text = {});
  /// Makes an export with exactly these options, to which no default applies.
  static Export stated(fs::ExportOptions options);

  /// The path in here is as written, and may be relative.
  fs::ExportOptions options{};
  /// `rdmarpcctl config` shows the options as they were written.
  std::string options_text{};
  /// This is `options_text` parsed again, starting from ro and no_root_squash instead of rw and
  /// root_squash. Where `read_only` or `squash` differs from that in `options`, the text has not
  /// set it, so the daemon's default applies.
  fs::ExportOptions with_flipped_defaults{};

  bool operator==(const Export& other) const {
    return options.path == other.options.path && options_text == other.options_text &&
           options.clients == other.options.clients;
  }
};

/// The settings of the NFS server.
struct NfsSection {
  Entries<Export> exports;
  /// Sources::read() adds their entries to `exports`.
  Entries<std::string> exports_files;
  /// These three are the defaults for every export.
  bool read_only = false;
  bool root_squash = true;
  bool manage_groups = false;
  bool rpcbind = true;
  /// Config::service_options() fills in `max_payload`.
  nfs::ServiceOptions nfs;

  KeyGroup key_group();

  /// Fills in the defaults where the export or one of its rules states nothing else.
  fs::ExportOptions with_defaults(const Export& entry) const;
};

}  // namespace rdmarpc::cmd
