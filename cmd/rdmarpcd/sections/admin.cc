#include "cmd/rdmarpcd/sections/admin.h"

namespace rdmarpc::cmd {
namespace {

struct AdminAddress {
  static constexpr ValueType type = ValueType::socket_address;
  std::string placeholder = "ADDRESS";

  static void parse(std::string_view text, std::string& value) {
    Text::parse(text, value);
    if (value == "auto") {
      value.clear();
    }
  }
  static std::string print(const std::string& value) { return value.empty() ? "auto" : value; }
};

}  // namespace

KeyGroup AdminSection::key_group() {
  const FilePath file{"FILE"};
  return {"Administration",
          {setting("admin", admin.address, AdminAddress{},
                   "For rdmarpcctl: auto, unix:PATH, HOST:PORT or off"),
           setting("admin-cert", admin.tls_certificate, file, "The server's certificate"),
           setting("admin-key", admin.tls_key, file, "Its key"),
           setting("admin-ca", admin.tls_ca, file, "Who signs operators' certificates"),
           setting("metrics", admin.metrics, Text{"HOST:PORT"}, "Serve Prometheus metrics")}};
}

}  // namespace rdmarpc::cmd
