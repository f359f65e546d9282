#include "tests/interop/wireshark.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <sstream>

#include "base/fd.h"
#include "rdmarpc/error.h"

namespace rdmarpc::interop {
namespace {

std::string output_of(std::vector<std::string> command, const std::string& input = {}) {
  const Fd in(memfd_create("input", MFD_CLOEXEC));
  const Fd out(memfd_create("output", MFD_CLOEXEC));
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  pid_t child = 0;
  int status = 0;
  const bool ran =
      pwrite(in.get(), input.data(), input.size(), 0) == std::ssize(input) &&
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0 &&
      waitpid(child, &status, 0) == child && status == 0;
  posix_spawn_file_actions_destroy(&actions);
  std::string output(ran ? lseek(out.get(), 0, SEEK_END) : 0, 0);
  if (!ran || pread(out.get(), output.data(), output.size(), 0) != std::ssize(output)) {
    throw Error(command[0] + " failed; if it is missing, run 'scripts/install-packages test'");
  }
  return output;
}

// Heuristics go first, or a port that happens to be another protocol's would decide.
std::vector<std::string> tshark(const std::string& capture) {
  return {"tshark",
          "-n",
          "-2",
          "-r",
          capture,
          "-otcp.try_heuristic_first:TRUE",
          "-orpc.dissect_unknown_programs:TRUE"};
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

}  // namespace

std::vector<Fields> dissect(const std::string& capture, const std::vector<std::string>& fields) {
  std::vector<std::string> command = tshark(capture);
  command.insert(command.end(), {"-Tfields", "-Eaggregator=|"});
  for (const std::string& field : fields) {
    command.push_back("-e" + field);
  }
  std::vector<Fields> packets;
  for (const std::string& line : split(output_of(command), '\n')) {
    std::vector<std::string> columns = split(line, '\t');
    columns.resize(fields.size());
    Fields& packet = packets.emplace_back();
    for (size_t i = 0; i < fields.size(); ++i) {
      packet[fields[i]] = split(columns[i], '|');
    }
  }
  return packets;
}

Fields merged(const std::vector<Fields>& packets) {
  Fields all;
  for (const Fields& packet : packets) {
    for (const auto& [field, values] : packet) {
      all[field].insert(all[field].end(), values.begin(), values.end());
    }
  }
  return all;
}

Numbers numbers(const std::vector<std::string>& values) {
  Numbers result;
  for (const std::string& value : values) {
    result.push_back(std::stoull(value, nullptr, 0));
  }
  return result;
}

std::string dissect_fully(const std::string& capture) {
  std::vector<std::string> command = tshark(capture);
  command.emplace_back("-V");
  return output_of(command);
}

void write_capture(const std::string& capture, const std::vector<Segment>& segments) {
  std::string dump;
  for (const Segment& segment : segments) {
    dump += segment.from_client ? "I\n000000" : "O\n000000";
    for (const char byte : segment.bytes) {
      dump += fmt::format(" {:02x}", static_cast<uint8_t>(byte));
    }
    dump += '\n';
  }
  output_of({"text2pcap", "-q", "-D", "-T", "50000,20049", "-", capture}, dump);
}

}  // namespace rdmarpc::interop
