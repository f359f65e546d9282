#include "cmd/rdmarpcd/exports/table_files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/log.h"
#include "cmd/rdmarpcd/exports/table.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

constexpr size_t max_exports_file = size_t{4} << 20;

[[noreturn]] void cannot_read_table(const std::string& path, int error) {
  throw Error(fmt::format("cannot read {}: {}; give --exports-file one that this user can read",
                          escaped(path), errno_text(error)));
}

std::string text_of_table(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> piece{};
  while (file && text.size() <= max_exports_file) {
    text.append(piece.data(), file.read(piece.data(), piece.size()).gcount());
  }
  if (text.size() > max_exports_file) {
    throw InvalidArgument(fmt::format("{} is over {}; split it, and give --exports-file the folder",
                                      escaped(path), size_text(max_exports_file)));
  }
  if (!file.eof()) {
    cannot_read_table(path, errno);
  }
  return text;
}

/// Returns the folder's tables in the order in which exportfs(8) reads them.
std::vector<std::string> tables_in(const std::string& folder, std::error_code& error) {
  std::vector<std::string> files;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    const std::string name = next->path().filename();
    if (std::error_code ignored; name.ends_with(".exports") && !name.starts_with('.') &&
                                 !next->is_directory(ignored) && !next->is_other(ignored)) {
      files.push_back(next->path());
    }
  }
  std::ranges::sort(files, [](const std::string& first, const std::string& second) {
    return ::strverscmp(first.c_str(), second.c_str()) < 0;
  });
  return files;
}

/// A folder stands for its tables. The tables in FILE.d are read with a file, as for /etc/exports.
std::vector<std::string> tables_named_by(const std::string& path) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(path, error);
  const std::string folder = is_folder ? path : path + ".d";
  std::vector<std::string> files;
  if (std::filesystem::is_directory(folder, error)) {
    files = tables_in(folder, error);
    if (error) {
      cannot_read_table(folder, error.value());
    }
  }
  if (!is_folder) {
    files.insert(files.begin(), path);
  }
  return files;
}

}  // namespace

Entries<fs::ExportOptions> read_exports_files(const std::vector<std::string>& paths) {
  ExportsTable table;
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    for (const std::string& file : tables_named_by(path)) {
      std::error_code error;
      const std::filesystem::path real = std::filesystem::canonical(file, error);
      if (error || seen.insert(real).second) {
        table.add(file, text_of_table(file));
      }
    }
  }
  for (const std::string& warning : table.warnings()) {
    log(LogLevel::warning, "{}", warning);
  }
  return table.exports();
}

}  // namespace rdmarpc::cmd
