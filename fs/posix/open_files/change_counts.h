// Before Linux 6.13 a file's ctime moves once a tick, so two changes can have the same ctime. The
// server counts its own changes, and adds that count to the ctime.
//
// The table is bounded, and a restart empties it. A ctime is given without a count only once no
// later change can share it. So a forgotten count makes a client read the file again, and never
// makes it keep old data.
#pragma once

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// Returns a number that differs after each change that count_change() was told of.
uint64_t change_attribute(const Attributes& file);
/// `file` has the attributes from after a change. It returns the new change_attribute().
uint64_t count_change(const Attributes& file);

}  // namespace rdmarpc::fs::posix
