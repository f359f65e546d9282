// get and put.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <memory>
#include <set>

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/files.h"
#include "cmd/rdmarpc/progress_bar.h"

namespace rdmarpc::cmd {
namespace {

struct Get : FileSettings {
  std::vector<Target> sources;
  std::string local;
};

struct Put : FileSettings {
  std::vector<std::string> sources;
  Target target;
};

std::atomic<int> caught_signal = 0;

/// Lets a copy remove its temporary file before a signal ends it. A repeated signal ends it at
/// once.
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

/// Runs a copy with a progress bar, and ends it cleanly on a signal. `copy` returns how many files
/// failed.
ExitStatus watch_copy(nfs3::BatchOptions batch,
                      const std::function<size_t(const nfs3::BatchOptions&)>& copy) try {
  ProgressBar bar;
  bool begun = false;
  batch.progress = [&](uint64_t done, uint64_t total) {
    if (!std::exchange(begun, true)) {
      catch_signals();
    }
    if (caught_signal != 0) {
      throw Error("interrupted");
    }
    if (total != 0) {
      bar.update(done, total);
    }
  };
  batch.on_failure = [&](const Error& error) {
    bar.end_line();
    print_error(error.what());
  };
  return copy(batch) == 0 ? exit_success : exit_failure;
} catch (const Error&) {
  if (caught_signal != 0) {
    std::raise(caught_signal);
  }
  throw;
}

/// Copies run concurrently, so one of two files with the same name would be lost unnoticed.
void check_distinct_names(const std::vector<std::string>& paths) {
  std::set<std::string> names;
  for (const std::string& path : paths) {
    const std::string name = nfs3::name_of_copy(path);
    if (name == "." && paths.size() > 1) {
      throw InvalidArgument(fmt::format(
          "'{}' stands for what it holds, whose names may be those of others; copy it by itself",
          escaped(path)));
    }
    if (!names.insert(name).second) {
      throw InvalidArgument(
          fmt::format("two sources are called '{}'; copy them to different places", escaped(name)));
    }
  }
}

ExitStatus get_to_output(const Get& get) {
  if (get.batch.recursive) {
    throw InvalidArgument("a tree cannot go to standard output; name a directory, or leave out -r");
  }
  return watch_copy(get.batch, [&](const nfs3::BatchOptions& batch) {
    for (const Target& source : get.sources) {
      nfs3::get(source.url(), "/dev/stdout", get.access_to(source), batch.progress);
    }
    return 0;
  });
}

ExitStatus get_files(const Get& get) {
  std::ranges::for_each(get.sources, require_file);
  if (get.local == "-") {
    return get_to_output(get);
  }
  std::vector<std::string> paths(get.sources.size());
  std::ranges::transform(get.sources, paths.begin(), &Target::file);
  check_distinct_names(paths);
  if (std::error_code ignored;
      paths.size() > 1 && !std::filesystem::is_directory(get.local, ignored)) {
    throw Error(fmt::format("cannot copy several files to {}: it is not a directory; name one",
                            escaped(get.local)));
  }
  return watch_copy(get.batch, [&](const nfs3::BatchOptions& batch) {
    size_t failures = 0;
    if (paths.size() == 1 && !batch.recursive) {
      nfs3::get(get.sources[0].url(), get.local, get.access_to(get.sources[0]), batch.progress);
      return failures;
    }
    for (const ServerFiles& each : by_server(get.sources)) {
      failures += nfs3::get_all(each.server.url(), each.paths, get.local,
                                get.access_to(each.server), batch);
    }
    return failures;
  });
}

ExitStatus put_files(const Put& put) {
  require_file(put.target);
  const bool is_one_file = put.sources.size() == 1 && !put.batch.recursive;
  if (!is_one_file && std::ranges::count(put.sources, "-") != 0) {
    throw InvalidArgument("standard input is one file without a name; give - alone, and no -r");
  }
  check_distinct_names(put.sources);
  const Url url = put.target.url();
  const nfs3::AccessOptions access = put.access_to(put.target);
  return watch_copy(put.batch, [&](const nfs3::BatchOptions& batch) {
    if (!is_one_file) {
      return nfs3::put_all(put.sources, url, access, batch);
    }
    if (put.sources[0] == "-") {
      nfs3::put_stream(STDIN_FILENO, within_umask(0666), url, access, batch.progress);
    } else {
      nfs3::put(put.sources[0], url, access, batch.progress);
    }
    return size_t{0};
  });
}

SettingGroup copy_settings(FileSettings& files) {
  return {"Options",
          {with_short_flag('r', setting("recursive", files.batch.recursive,
                                        "Copy trees, with their times and links")),
           jobs_setting(files),
           setting("depth", files.nfs.depth, Number{.min = 1, .max = 4096},
                   "Calls in flight for each file")}};
}

}  // namespace

Command get_command() {
  const auto get = std::make_shared<Get>();
  return with_file_settings(
      {.name = "get",
       .summary = "Copy files or trees from an NFSv3 server",
       .operands = {repeatable("URL", get->sources, Parsed{"URL"},
                               "SCHEME://HOST[:PORT][,...]/PATH, or HOST:/PATH"),
                    setting("FILE", get->local, Text{"FILE"},
                            "The copy, a directory for the copies, or - for standard output")},
       .options = {copy_settings(*get)},
       .run = [get] { return get_files(*get); }},
      *get);
}

Command put_command() {
  const auto put = std::make_shared<Put>();
  return with_file_settings({.name = "put",
                             .summary = "Copy files or trees to an NFSv3 server",
                             .operands = {repeatable("FILE", put->sources, Text{"FILE"},
                                                     "What to copy, or - for standard input"),
                                          setting("URL", put->target, Parsed{"URL"},
                                                  "The copy, or a directory for the copies")},
                             .options = {copy_settings(*put)},
                             .run = [put] { return put_files(*put); }},
                            *put);
}

}  // namespace rdmarpc::cmd
