// mkdir and rm.
#include <memory>

#include "cmd/rdmarpc/files.h"

namespace rdmarpc::cmd {
namespace {

struct NamedFiles : FileSettings {
  Setting operand() {
    return repeatable("URL", targets, Parsed{"URL"},
                      "SCHEME://HOST[:PORT][,...]/PATH, or HOST:/PATH");
  }

  /// `change` returns how many files failed.
  ExitStatus for_each_server(const std::function<size_t(const ServerFiles&)>& change) const {
    std::ranges::for_each(targets, require_file);
    size_t failures = 0;
    for (const ServerFiles& each : by_server(targets)) {
      failures += change(each);
    }
    return failures == 0 ? exit_success : exit_failure;
  }

  std::vector<Target> targets;
};

}  // namespace

Command mkdir_command() {
  const auto files = std::make_shared<NamedFiles>();
  const auto make = [files](const ServerFiles& each) {
    return nfs3::make_directories(each.server.url(), each.paths, within_umask(0777),
                                  files->access_to(each.server), files->batch);
  };
  return with_file_settings(
      {.name = "mkdir",
       .summary = "Make directories on an NFSv3 server",
       .operands = {files->operand()},
       .options = {{"Options",
                    {with_short_flag(
                        'p', setting("parents", files->batch.recursive,
                                     "Make missing parents, and accept one that exists"))}}},
       .run = [files, make] { return files->for_each_server(make); }},
      *files);
}

Command rm_command() {
  const auto files = std::make_shared<NamedFiles>();
  const auto remove = [files](const ServerFiles& each) {
    return nfs3::remove_all(each.server.url(), each.paths, files->access_to(each.server),
                            files->batch);
  };
  return with_file_settings(
      {.name = "rm",
       .summary = "Remove files or trees on an NFSv3 server",
       .operands = {files->operand()},
       .options = {{"Options",
                    {with_short_flag('r', setting("recursive", files->batch.recursive,
                                                  "Remove directories with all that is in them")),
                     jobs_setting(*files)}}},
       .run = [files, remove] { return files->for_each_server(remove); }},
      *files);
}

}  // namespace rdmarpc::cmd
