// Between the types of the wire and those of fs/.
#pragma once

#include "fs/exports/export_call.h"
#include "programs/nfs3/protocol.h"

namespace rdmarpc::nfs3 {

NfsStat to_wire(fs::Errc status);
inline Handle to_wire(const fs::Handle& handle) { return {handle.data, handle.size}; }
Attributes to_wire(const fs::Attributes& attributes, const fs::Numbering& numbering);

inline fs::Handle from_wire(const Handle& handle) { return {handle.data, handle.size}; }
inline fs::Time from_wire(Time time) { return {time.seconds, time.nanoseconds}; }
fs::NewAttributes from_wire(const NewAttributes& wanted);

/// These copy the attributes that an operation has stored in `file` into the reply's post_op_attr
/// or wcc_data.
inline void report(const fs::FileRef& /*file*/, const fs::Numbering& /*numbering*/,
                   xdr::Void& /*nothing*/) {}
void report(const fs::FileRef& file, const fs::Numbering& numbering, PostOpAttributes& attributes);
void report(const fs::FileRef& file, const fs::Numbering& numbering, WccData& wcc);
inline void report(const fs::FileRef& file, const fs::Numbering& numbering,
                   RenameChanges& changes) {
  report(file, numbering, changes.from);
}
inline void report(const fs::FileRef& file, const fs::Numbering& numbering, LinkChanges& changes) {
  report(file, numbering, changes.file);
}

}  // namespace rdmarpc::nfs3
