#pragma once

#include <string>
#include <thread>

#include "rdmarpc/callback.h"

namespace rdmarpc {

/// Starts a named thread with all signals blocked, so that they go to the application's threads.
std::thread start_thread(std::string name, Callback<void()> body);

/// Throws Error if this process may not run on `cpu`.
void pin_thread(std::thread& thread, unsigned cpu);

/// Returns how many CPUs this process may run on.
unsigned usable_cpus();

}  // namespace rdmarpc
