#include <sys/stat.h>

#include <array>
#include <ctime>
#include <memory>

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/files.h"

namespace rdmarpc::cmd {
namespace {

struct Ls : FileSettings {
  Target target;
  bool long_form = false;
};

std::string mode_text(uint32_t mode) {
  constexpr std::string_view types = "?pc?d?b?-?l?s???";
  std::string text = fmt::format("{}rwxrwxrwx", types[(mode & S_IFMT) >> 12]);
  for (unsigned i = 0; i < 9; ++i) {
    if ((mode & (S_IRUSR >> i)) == 0) {
      text[1 + i] = '-';
    }
  }
  for (unsigned i = 0; i < 3; ++i) {
    if ((mode & (S_ISUID >> i)) != 0) {
      char& letter = text[3 + 3 * i];
      letter = (letter == 'x' ? "sst" : "SST")[i];
    }
  }
  return text;
}

std::string long_line(const nfs3::FileInfo& file) {
  const std::time_t modified = file.modified;
  std::tm parts{};
  std::array<char, 32> when{"?"};
  if (localtime_r(&modified, &parts) != nullptr) {
    std::strftime(when.data(), when.size(), "%Y-%m-%d %H:%M", &parts);
  }
  return fmt::format("{} {:3} {:5} {:5} {:12} {} {}{}{}", mode_text(file.mode), file.links,
                     file.uid, file.gid, file.size, when.data(), escaped(file.name),
                     file.link_target.empty() ? "" : " -> ", escaped(file.link_target));
}

ExitStatus list(const Ls& ls) {
  std::string text;
  if (ls.target.file.empty()) {
    for (const std::string& path : nfs3::list_exports(ls.target.url(), ls.access_to(ls.target))) {
      text += escaped(path) + "\n";
    }
  } else {
    for (const nfs3::FileInfo& file : nfs3::list(ls.target.url(), ls.access_to(ls.target))) {
      text += (ls.long_form ? long_line(file) : escaped(file.name)) + "\n";
    }
  }
  print(text);
  return exit_success;
}

}  // namespace

Command ls_command() {
  const auto ls = std::make_shared<Ls>();
  return with_file_settings(
      {.name = "ls",
       .summary = "List a directory on an NFSv3 server, or its exports",
       .operands = {setting("URL", ls->target, Parsed{"URL"},
                            "SCHEME://HOST[:PORT][,...][/PATH], or HOST:[/PATH]")},
       .options = {{"Options",
                    {with_short_flag('l', setting("long", ls->long_form,
                                                  "Show modes, owners, sizes and times"))}}},
       .run = [ls] { return list(*ls); }},
      *ls);
}

}  // namespace rdmarpc::cmd
