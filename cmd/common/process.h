// The process's limits and standard streams.
#pragma once

#include <string_view>

namespace rdmarpc::cmd {

/// Raises the soft limits on open files and locked memory to the hard ones, makes a write past the
/// file size limit an error and not a signal, and keeps descriptors 0 to 2 from being reused.
void prepare_process();

/// Writes to standard output at once. Throws Error.
void print(std::string_view text);

/// Writes "PROGRAM: MESSAGE" to standard error.
void print_error(std::string_view message);

}  // namespace rdmarpc::cmd
