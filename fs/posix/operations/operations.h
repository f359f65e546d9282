// The operations of the POSIX back end, which Backend describes. They need a thread that may block,
// except those named `_at_once`, which give Errc::try_later wherever they would have to block.
#pragma once

#include "fs/posix/operations/operation.h"
#include "fs/posix/tree/subvolumes.h"

namespace rdmarpc::fs::posix {

// acls.cc
Task<Result<Acls>> get_acls(const Operation& operation, FileRef& ref);
Task<Errc> set_acls(const Operation& operation, FileRef& ref, const NewAcls& wanted);

// attributes.cc
Task<Result<Attributes>> get_attributes(const Operation& operation, const FileId& id);
Task<Errc> set_attributes(const Operation& operation, FileRef& ref, const NewAttributes& wanted,
                          const std::optional<Time>& expected_ctime);
Result<uint32_t> access_at_once(const Operation& operation, FileRef& ref, uint32_t wanted);
Task<Result<uint32_t>> access(const Operation& operation, FileRef& ref, uint32_t wanted);
Task<Result<Usage>> usage(const Operation& operation, FileRef& ref);
Task<Result<Limits>> limits(const Operation& operation, FileRef& ref);

/// Sets the attributes of a file that the caller has just made, with no flush. As with a local
/// open(2), a file system that overrides the mode or the times causes no error. `exclusive` is for
/// the two steps of a creation with a verifier.
Task<Errc> set_first_attributes(const Operation& operation, File& file, const NewAttributes& wanted,
                                bool exclusive, FileRef& report);

// data.cc
Task<Result<std::string>> read_link(const Operation& operation, FileRef& ref);
/// `buffer` starts empty, and keeps the reply memory that this has taken for read().
Result<ReadData> read_at_once(const Operation& operation, FileRef& ref, uint64_t offset,
                              uint32_t count, std::span<std::byte>& buffer);
Task<Result<ReadData>> read(const Operation& operation, FileRef& ref, uint64_t offset,
                            uint32_t count, std::span<std::byte>& buffer);
Task<Result<size_t>> write(const Operation& operation, FileRef& ref, uint64_t offset,
                           std::span<const std::byte> data, Stability stability);
Task<Result<size_t>> copy(const Operation& operation, FileRef& from, FileRef& to,
                          const CopyRange& range);
Task<Errc> flush(const Operation& operation, FileRef& ref);

// extents.cc
Task<Result<uint64_t>> seek(const Operation& operation, FileRef& ref, uint64_t offset,
                            Content wanted);
Task<Errc> fallocate(const Operation& operation, FileRef& ref, uint64_t offset, uint64_t length,
                     Content wanted);
Task<Errc> clone(const Operation& operation, FileRef& from, FileRef& to, const CopyRange& range);

// xattrs.cc
Task<Result<std::string>> get_xattr(const Operation& operation, FileRef& ref,
                                    const std::string& name);
Task<Result<std::vector<std::string>>> list_xattrs(const Operation& operation, FileRef& ref);
Task<Errc> set_xattr(const Operation& operation, FileRef& ref, const NewXattr& wanted);

// create.cc
Task<Result<std::optional<Found>>> create(const Operation& operation, FileRef& parent,
                                          const std::string& name, const NewFile& wanted);

// names.cc
Result<Found> lookup_at_once(const Operation& operation, FileRef& parent, const std::string& name);
Task<Result<Found>> lookup(const Operation& operation, FileRef& parent, const std::string& name);
Task<Result<Border>> border_at(const Operation& operation, FileRef& parent,
                               const std::string& name);
/// `flags` are those of unlinkat(2).
Task<Errc> remove(const Operation& operation, FileRef& parent, const std::string& name, int flags);
Task<Errc> rename(const Operation& operation, FileRef& old_parent, const std::string& old_name,
                  FileRef& new_parent, const std::string& new_name);
Task<Errc> link(const Operation& operation, FileRef& ref, FileRef& parent, const std::string& name);

/// Removes the name that a failing operation has given to `file`, unless it names another file by
/// now.
Task<> remove_new_name(const Operation& operation, File& directory, const std::string& name,
                       const File& file, FileRef& report);

// locks.cc
Task<Result<std::shared_ptr<StorageLocks>>> open_locks(const Operation& operation, FileRef& ref,
                                                       LockKind kind);

// listing.cc
Task<Errc> list(const Operation& operation, FileRef& ref, const Listing& listing);

}  // namespace rdmarpc::fs::posix
