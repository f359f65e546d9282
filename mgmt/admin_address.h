// The server and the client of the admin service read its address in the same way.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rdmarpc/address.h"

namespace rdmarpc::mgmt {

/// Returns the path of "unix:PATH". Throws InvalidArgument if no socket can have it.
std::optional<std::string> unix_path(std::string_view address);

/// Throws InvalidArgument, which names `what` and offers `forms`, unless `text` is HOST:PORT.
void check_host_port(std::string_view text, std::string_view what, std::string_view forms);

/// Resolves HOST:PORT. Throws Error, with the cause that gRPC and the HTTP server do not report, if
/// it cannot be bound now.
Address bindable_address(std::string_view host_port, std::string_view what);

/// The fields name one end's files for mutual TLS, and hold their contents after read_for().
struct Tls {
  std::string certificate;
  std::string key;
  std::string ca;

  /// Checks `address`, and that all three files are named for HOST:PORT and none otherwise. Reads
  /// them if so. Throws InvalidArgument and Error.
  std::optional<Tls> read_for(std::string_view address) const;
};

}  // namespace rdmarpc::mgmt
