#pragma once

#include "cmd/rdmarpc/commands.h"
#include "cmd/rdmarpc/doctor/checkup.h"
#include "programs/nfs3/client.h"
#include "programs/nfs3/protocol.h"

namespace rdmarpc::cmd {

/// Operands cannot be optional, so the command has two forms, and `arguments` choose.
Command doctor_command(std::span<char* const> arguments);

/// Makes every check, whatever fails.
void examine_machine(Checkup& checkup, const ClientSettings& settings);

/// Takes the steps of a mount, up to the first that fails.
void examine_server(Checkup& checkup, const Url& url, const nfs3::AccessOptions& options);

/// Looks for the lock manager as the kernel's client would, and asks it about `file`.
void examine_locks(Checkup& checkup, const std::string& host, const nfs3::Handle& file,
                   const nfs3::AccessOptions& options);

/// Looks the URL's path up over NFS version 4, from such a port as the kernel's client would have.
void examine_version4(Checkup& checkup, const Url& url, const nfs3::AccessOptions& options);

}  // namespace rdmarpc::cmd
