// The kernel server's table of exports, in the form of exports(5).
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cmd/rdmarpcd/config/origin.h"
#include "cmd/rdmarpcd/exports/table_options.h"
#include "cmd/rdmarpcd/exports/table_words.h"

namespace rdmarpc::cmd {

/// Parsing touches no disk and looks no name up.
class ExportsTable {
 public:
  /// Adds the entries of one file. An entry for a known path extends that path's export. Throws
  /// InvalidArgument, which starts with "FILE:LINE: ", for the first mistake.
  void add(const std::string& file, std::string_view text);

  /// Each export has at least one rule in `clients`. Its origin is the first line that names it.
  const Entries<fs::ExportOptions>& exports() const { return exports_; }
  /// The warnings are about entries that are valid, and probably not what was meant.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void add_entry(const std::vector<TableWord>& words);
  size_t index_for(const std::string& written);
  void add_client(size_t index, std::string_view word, ExportsFileOptions options);
  std::string place() const;

  Entries<fs::ExportOptions> exports_;
  std::vector<std::string> warnings_;
  std::unordered_map<std::string, size_t> index_by_path_;
  /// Each export has an entry, with the patterns of its rules.
  std::vector<std::unordered_set<std::string>> patterns_;
  /// The file and the line that are being read.
  std::string file_;
  size_t line_ = 0;
};

}  // namespace rdmarpc::cmd
