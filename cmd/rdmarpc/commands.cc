#include "cmd/rdmarpc/commands.h"

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/common/shared_settings.h"

namespace rdmarpc::cmd {
namespace {

struct SourceAddress {
  std::string placeholder = "ADDRESS";

  static void parse(std::string_view text, Address& value) {
    const std::optional<Address> address = Address::parse(text);
    if (!address) {
      throw InvalidArgument(fmt::format(
          "'{}' is not a numeric address; write one like 192.0.2.1 or 2001:db8::1", escaped(text)));
    }
    value = *address;
  }
  static std::string print(const Address& value) { return value.host(); }
};

}  // namespace

Command with_client_settings(Command command, ClientSettings& settings) {
  command.options.push_back(
      {"Options",
       {setting("timeout", settings.timeout, Duration{}, "How long one call may take"),
        setting("source", settings.options.source, SourceAddress{},
                "The local address to connect from"),
        log_level_setting(settings.log_level)}});
  command.options.push_back(transport_settings(settings.options.transport, Role::client));
  command.run = [&settings, run = std::move(command.run)] {
    if (settings.timeout.count() == 0) {
      throw InvalidArgument("--timeout: no call can end in no time; write one like 30s");
    }
    prepare_process();
    set_log_level(settings.log_level);
    return run();
  };
  return command;
}

}  // namespace rdmarpc::cmd
