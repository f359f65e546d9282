#include "cmd/rdmarpc/doctor/doctor.h"

#include <algorithm>
#include <memory>

#include "rdmarpc/server.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

using namespace std::chrono_literals;

struct Doctor {
  std::optional<Url> url;
  std::optional<uint16_t> mount_port;
  ClientSettings client{.timeout = 5s};
};

// This runs first, so that a wrong command line is not taken for a finding.
void check_usage(const Doctor& doctor) {
  if (doctor.url) {
    svc::resolve(doctor.url->scheme + "://127.0.0.1");
  } else if (doctor.mount_port || doctor.client.options.source) {
    throw InvalidArgument("--mount-port and --source are for a server; add its URL/PATH");
  }
  ServerOptions{.transport = doctor.client.options.transport}.validate();
}

ExitStatus run_doctor(Doctor& doctor) {
  ClientSettings& client = doctor.client;
  client.timeout = std::min<std::chrono::milliseconds>(client.timeout, 24h);
  auto& handshake_timeout = client.options.transport.handshake_timeout;
  handshake_timeout = std::min(handshake_timeout, client.timeout);
  check_usage(doctor);

  Checkup checkup(3 * client.timeout + 2s);
  if (doctor.url) {
    examine_server(
        checkup, *doctor.url,
        {.client = client.options, .mount_port = doctor.mount_port, .timeout = client.timeout});
  } else {
    examine_machine(checkup, client);
  }
  checkup.conclude();
  return exit_success;
}

}  // namespace

Command doctor_command(std::span<char* const> arguments) {
  const auto doctor = std::make_shared<Doctor>();
  Command command{.name = "doctor",
                  .summary = "Check this machine, or with URL/PATH find why a mount fails",
                  .options = {{"Options", {mount_port_setting(doctor->mount_port)}}},
                  .run = [doctor] { return run_doctor(*doctor); }};
  // No option of the command takes a value with a slash.
  if (std::ranges::any_of(arguments,
                          [](std::string_view word) { return word.find('/') != word.npos; })) {
    command.operands = {setting("URL", doctor->url, Parsed{"URL"}, "SCHEME://HOST[:PORT][/PATH]")};
  }
  return with_client_settings(std::move(command), doctor->client);
}

}  // namespace rdmarpc::cmd
