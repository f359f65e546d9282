// ls, get and put.
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <memory>

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/commands.h"
#include "cmd/rdmarpc/progress_bar.h"
#include "programs/nfs3/client.h"

namespace rdmarpc::cmd {
namespace {

struct Files {
  Target target;
  std::string local;
  bool long_form = false;
  ClientSettings client;
  nfs3::AccessOptions nfs;

  nfs3::AccessOptions access() const {
    nfs3::AccessOptions options = nfs;
    options.client = client.options;
    options.timeout = client.timeout;
    options.paths = paths_of({&target, 1}, client);
    options.session = client.session;
    // Without this report, a mistyped RDMA address would go unnoticed behind its standby.
    options.session.on_path_change = [](const PathStatus& status) {
      if (status.connections_up == 0) {
        print_error(
            fmt::format("warning: {} is down: {}", path_name(status.path), last_failure(status)));
      }
    };
    return options;
  }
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

ExitStatus list(const Files& files) {
  std::string text;
  if (files.target.file.empty()) {
    for (const std::string& path : nfs3::list_exports(files.target.url(), files.access())) {
      text += escaped(path) + "\n";
    }
  } else {
    for (const nfs3::FileInfo& file : nfs3::list(files.target.url(), files.access())) {
      text += (files.long_form ? long_line(file) : escaped(file.name)) + "\n";
    }
  }
  print(text);
  return exit_success;
}

std::atomic<int> caught_signal = 0;

/// A copy that a signal ends first removes its temporary file. The same signal again does not wait.
void catch_signals() {
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) {
      action.sa_handler = [](int caught) { caught_signal = caught; };
      action.sa_flags = SA_RESETHAND;
      sigaction(number, &action, nullptr);
    }
  }
}

ExitStatus copy(const Files& files, bool to_server) {
  if (files.target.file.empty()) {
    throw InvalidArgument(
        fmt::format("{0} names no file; add its path on the server ('rdmarpc ls {0}' lists the "
                    "exports)",
                    files.target.url().to_string()));
  }
  try {
    ProgressBar bar;
    bool begun = false;
    const nfs3::Progress progress = [&](uint64_t done, uint64_t total) {
      if (!std::exchange(begun, true)) {
        catch_signals();
      }
      if (caught_signal != 0) {
        throw Error("interrupted");
      }
      bar.update(done, total);
    };
    if (to_server) {
      nfs3::put(files.local, files.target.url(), files.access(), progress);
    } else {
      nfs3::get(files.target.url(), files.local, files.access(), progress);
    }
  } catch (const Error&) {
    if (caught_signal != 0) {
      std::raise(caught_signal);
    }
    throw;
  }
  return exit_success;
}

Setting remote_operand(Files& files, const char* help) {
  return setting("URL", files.target, Parsed{"URL"}, help);
}

SettingGroup copy_settings(Files& files) {
  return {"Options",
          {setting("depth", files.nfs.depth, Number{.min = 1, .max = 4096}, "Calls in flight"),
           mount_port_setting(files.nfs.mount_port)}};
}

}  // namespace

Command ls_command() {
  const auto files = std::make_shared<Files>();
  return with_client_settings(
      {.name = "ls",
       .summary = "List a directory on an NFSv3 server, or its exports",
       .operands = {remote_operand(*files, "SCHEME://HOST[:PORT][,...][/PATH]")},
       .options = {{"Options",
                    {setting("long", files->long_form, "Show modes, owners, sizes and times"),
                     mount_port_setting(files->nfs.mount_port)}},
                   session_settings(files->client)},
       .run = [files] { return list(*files); }},
      files->client);
}

Command get_command() {
  const auto files = std::make_shared<Files>();
  return with_client_settings(
      {.name = "get",
       .summary = "Copy a file from an NFSv3 server",
       .operands = {remote_operand(*files, "The file, as SCHEME://HOST[:PORT][,...]/PATH"),
                    setting("FILE", files->local, Text{"FILE"}, "The copy, or a directory for it")},
       .options = {copy_settings(*files), session_settings(files->client)},
       .run = [files] { return copy(*files, false); }},
      files->client);
}

Command put_command() {
  const auto files = std::make_shared<Files>();
  return with_client_settings(
      {.name = "put",
       .summary = "Copy a file to an NFSv3 server",
       .operands = {setting("FILE", files->local, Text{"FILE"}, "The file"),
                    remote_operand(
                        *files, "The copy or its directory, as SCHEME://HOST[:PORT][,...]/PATH")},
       .options = {copy_settings(*files), session_settings(files->client)},
       .run = [files] { return copy(*files, true); }},
      files->client);
}

}  // namespace rdmarpc::cmd
