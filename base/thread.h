#pragma once

#include <sched.h>

#include <string>
#include <thread>

#include "rdmarpc/callback.h"

namespace rdmarpc {

/// Starts a named thread with all signals blocked, so that they go to the application's threads.
std::thread start_thread(std::string name, Callback<void()> body);

/// The same for a thread that a pinned shard may start, and that must not inherit its one CPU.
/// Nothing joins it.
void start_background_thread(std::string name, Callback<void()> body);

/// Throws Error if this process may not run on `cpu`.
void pin_thread(std::thread& thread, unsigned cpu);

/// The thread stays where it is if it may run on none of them.
void move_thread(std::thread& thread, const cpu_set_t& cpus);

}  // namespace rdmarpc
