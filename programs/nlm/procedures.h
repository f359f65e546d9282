// The procedures of NLM that name a file.
#pragma once

#include "fs/exports/export_call.h"
#include "programs/nlm/core.h"

namespace rdmarpc::nlm {

/// A call that has been let into its file's export, on a thread that may block.
struct LockCall {
  Core& core;
  fs::LockState& state;
  fs::ExportCall& files;
  fs::FileRef& file;
  bool is_message = false;
};

/// Nothing if it reaches past the largest offset of a file.
std::optional<fs::ByteRange> range_of(const Lock& lock);
Stat to_wire(fs::Errc status);

/// These throw Cancelled, having changed nothing, if the connection of an awaited call has closed.
namespace serve {

Task<Stat> test(LockCall& call, const TestArguments& arguments, TestResults& results);
Task<Stat> lock(LockCall& call, const LockArguments& arguments, Results& results);
Task<Stat> cancel(LockCall& call, const CancelArguments& arguments, Results& results);
Task<Stat> unlock(LockCall& call, const UnlockArguments& arguments, Results& results);
Task<Stat> share(LockCall& call, const ShareArguments& arguments, ShareResults& results);
Task<Stat> unshare(LockCall& call, const ShareArguments& arguments, ShareResults& results);

}  // namespace serve
}  // namespace rdmarpc::nlm
