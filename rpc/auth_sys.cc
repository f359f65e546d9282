#include "rpc/auth_sys.h"

#include <unistd.h>

#include "rdmarpc/error.h"
#include "rpc/message.h"

namespace rdmarpc {
namespace {

constexpr uint32_t max_machine_name = 255;
using MachineName = xdr::Bounded<std::string_view, max_machine_name>;

}  // namespace

bool rpc::decode_auth_sys(Bytes body, AuthSys& parameters) {
  xdr::Decoder decoder(body);
  MachineName name;
  decoder(parameters.stamp, name, parameters.uid, parameters.gid, parameters.gid_count);
  parameters.machine_name = name.value;
  if (parameters.gid_count > parameters.gids.size()) {
    parameters.gid_count = 0;
    return false;
  }
  for (uint32_t& gid : std::span(parameters.gids).first(parameters.gid_count)) {
    decoder(gid);
  }
  return decoder.ok();
}

Credential Credential::sys(const AuthSys& parameters) {
  if (parameters.gid_count > parameters.gids.size() ||
      parameters.machine_name.size() > max_machine_name) {
    throw InvalidArgument("AUTH_SYS holds at most 16 groups and a machine name of 255 bytes");
  }
  Credential credential{AuthFlavor::sys, std::vector<std::byte>(rpc::max_auth_bytes)};
  xdr::Encoder encoder(credential.body);
  encoder(parameters.stamp, parameters.machine_name, parameters.uid, parameters.gid,
          parameters.gid_count);
  for (const uint32_t gid : parameters.groups()) {
    encoder(gid);
  }
  credential.body.resize(encoder.size());
  return credential;
}

Credential Credential::of_process() {
  std::array<char, max_machine_name + 1> name{};
  gethostname(name.data(), max_machine_name);
  AuthSys parameters{.machine_name = name.data(), .uid = geteuid(), .gid = getegid()};

  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  const int count = getgroups(static_cast<int>(groups.size()), groups.data());
  groups.resize(std::min({size_t(std::max(count, 0)), groups.size(), parameters.gids.size()}));
  std::ranges::copy(groups, parameters.gids.begin());
  parameters.gid_count = static_cast<uint32_t>(groups.size());
  return sys(parameters);
}

}  // namespace rdmarpc
