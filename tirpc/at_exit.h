#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace rdmarpc::tirpc {

/// Makes exit() run `work` and wait up to `timeout` for it, if `owner` still lives and this process
/// is the one that asked. The work registered last runs first.
///
/// On TCP a message is with the kernel once it has been sent, so programs send and then exit.
void run_at_exit(std::weak_ptr<void> owner, std::chrono::seconds timeout,
                 std::function<void()> work);

}  // namespace rdmarpc::tirpc
