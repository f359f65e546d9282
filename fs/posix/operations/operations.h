// The operations of the POSIX back end, as plain functions. Backend says what each does.
#pragma once

#include "fs/posix/operations/operation.h"

namespace rdmarpc::fs::posix {

// attributes.cc
Result<Attributes> get_attributes(const Operation& operation, const FileId& id);
Errc set_attributes(const Operation& operation, FileRef& ref, const NewAttributes& wanted,
                    const std::optional<Time>& expected_ctime);
Result<uint32_t> access(const Operation& operation, FileRef& ref, uint32_t wanted);
Result<Usage> usage(const Operation& operation, FileRef& ref);
Result<Limits> limits(const Operation& operation, FileRef& ref);

/// Sets the attributes of a file that the caller has just made, with no flush. As with a local
/// open(2), a file system that has its own idea of the mode or the times causes no error.
/// `exclusive` is for the two steps of a creation with a verifier.
Errc set_first_attributes(const Operation& operation, File& file, const NewAttributes& wanted,
                          bool exclusive, FileRef& report);

// data.cc
Result<std::string> read_link(const Operation& operation, FileRef& ref);
/// `buffer` starts empty, and keeps the reply memory that one attempt has taken for the next.
Result<ReadData> read(const Operation& operation, FileRef& ref, uint64_t offset, uint32_t count,
                      std::span<std::byte>& buffer);
Result<size_t> write(const Operation& operation, FileRef& ref, uint64_t offset,
                     std::span<const std::byte> data, Stability stability);
Errc flush(const Operation& operation, FileRef& ref);

// create.cc
Result<std::optional<Found>> create(const Operation& operation, FileRef& parent,
                                    const std::string& name, const NewFile& wanted);

// names.cc
Result<Found> lookup(const Operation& operation, FileRef& parent, const std::string& name);
/// `flags` are those of unlinkat(2).
Errc remove(const Operation& operation, FileRef& parent, const std::string& name, int flags);
Errc rename(const Operation& operation, FileRef& old_parent, const std::string& old_name,
            FileRef& new_parent, const std::string& new_name);
Errc link(const Operation& operation, FileRef& ref, FileRef& parent, const std::string& name);

/// Removes the name that a failing operation has given to `file`, unless it is another's by now.
void take_back(const Operation& operation, File& directory, const std::string& name,
               const File& file, FileRef& report);

// listing.cc
Errc list(const Operation& operation, FileRef& ref, const Listing& listing);

}  // namespace rdmarpc::fs::posix
