#pragma once

#include <sched.h>

#include <string>
#include <thread>

#include "rdmarpc/callback.h"

namespace rdmarpc {

/// Starts a named thread with all signals blocked, so that they go to the application's threads.
std::thread start_thread(std::string name, Callback<void()> body);

/// As start_thread(), but the thread is detached, and does not inherit the single CPU of a pinned
/// shard that starts it.
void start_background_thread(std::string name, Callback<void()> body);

/// Throws Error if this process may not run on `cpu`.
void pin_thread(std::thread& thread, unsigned cpu);

/// Sets the thread's CPU affinity, unless the thread may run on none of `cpus`.
void move_thread(std::thread& thread, const cpu_set_t& cpus);

}  // namespace rdmarpc
