// The storage behind an export. docs/backends.md shows how to write a back end.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/callback.h"
#include "rdmarpc/fs/acl.h"
#include "rdmarpc/fs/locks.h"
#include "rdmarpc/fs/types.h"
#include "rdmarpc/task.h"

namespace rdmarpc::fs {

/// What an operation can ask of the call that it serves.
class Context {
 public:
  virtual ~Context() = default;

  virtual const Credentials& caller() const = 0;
  /// Memory that the reply is sent from without a copy. Call this function at most once. The span
  /// is empty if `size` bytes do not fit in the reply, as when the chunks that the client offered
  /// are too small. The call then fails, whatever the operation returns.
  virtual std::span<std::byte> buffer(size_t size) = 0;
  /// These two let read() send file data without a copy, as the functions of Call with the same
  /// names do. The defaults return false.
  virtual bool can_send_from_file(uint64_t /*offset*/, size_t /*size*/) const { return false; }
  virtual bool fill_from_file(std::span<std::byte> /*buffer*/, int /*file*/, uint64_t /*offset*/) {
    return false;
  }
  /// An operation starts on a thread that must not block. This function moves it to a thread that
  /// may block. Hold no lock across the move. Change nothing before it, since the server may run
  /// the operation again from its start. It throws Cancelled if the call is not to run after all,
  /// and the operation must not catch that.
  virtual Task<> allow_blocking() = 0;
  /// Waits without a thread, for example for a lock. `register_waker` is called at once with a
  /// Waker, which it may store or call. The operation then resumes on a thread that may block,
  /// which need not be the thread that it left. If waking hands over a resource, such as a lock,
  /// hold it in an RAII object, since the wait may throw Cancelled even after the Waker has
  /// returned true. Pass IfAbandoned::cancel if the operation has changed nothing yet, and
  /// IfAbandoned::go_on otherwise.
  virtual Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned) = 0;
  /// The token is stopped when the caller has gone.
  virtual std::stop_token stop_token() const = 0;
};

/// A file that an operation works on. `id` is the input. The operation may set `attributes` and
/// `before`, even if it fails, which saves the client a GETATTR.
struct FileRef {
  FileId id{};
  /// The latest attributes.
  std::optional<Attributes> attributes{};
  /// The attributes before a change. No other change may come between these and `attributes`.
  std::optional<Attributes> before{};
};

/// A file that was looked up or made.
struct Found {
  FileId id{};
  Attributes attributes{};
};

struct ReadData {
  /// The bytes lie in Context::buffer(), or in memory that stays as it is while the back end lives.
  std::span<const std::byte> bytes{};
  /// Whether the bytes reach the end of the file.
  bool at_end = false;
};

struct DirectoryEntry {
  std::string_view name;
  uint64_t inode = 0;
  /// A listing that starts from this goes on with the next entry. It is from 1 to INT64_MAX.
  uint64_t cookie = 0;
  /// This is optional. Leave it out if the caller has no right to look the name up.
  std::optional<Found> file{};
};

struct Listing {
  /// 0 starts at the beginning.
  uint64_t cookie = 0;
  /// Whether DirectoryEntry::file is wanted.
  bool with_files = false;
  /// Roughly how many bytes of entries (names, inode numbers and cookies) add() will accept.
  size_t size_hint = 0;
  /// Takes the next entry, or returns false to end the operation. It does not block.
  std::function<bool(const DirectoryEntry&)> add{};
};

/// What a caller can do with a file.
struct Right {
  static constexpr uint32_t read = 0x01;
  static constexpr uint32_t lookup = 0x02;   ///< Find names in a directory.
  static constexpr uint32_t modify = 0x04;   ///< Change data or entries that are there.
  static constexpr uint32_t extend = 0x08;   ///< Add data or entries.
  static constexpr uint32_t remove = 0x10;   ///< Remove entries of a directory.
  static constexpr uint32_t execute = 0x20;  ///< Run a file.
  static constexpr uint32_t changing = modify | extend | remove;
};

/// The Right bits that a file's mode gives the caller.
uint32_t rights_by_mode(const Credentials& caller, const Attributes& file);

/// What must be on stable storage when a write returns.
enum class Stability : uint8_t { none, data, data_and_attributes };

struct NewFile {
  /// What becomes of a regular file's creation if the name is taken. Other types always fail.
  enum class IfExists : uint8_t {
    fail,
    /// A regular file is used as it is, except for its size if that is given.
    reuse,
    /// It succeeds only if the file was made with the same `verifier`. The request sets no atime or
    /// mtime, so the back end may store the verifier there.
    compare_verifier,
  };

  FileType type = FileType::regular;
  /// The uid and gid are ignored unless the caller is root. If no mode is given, only the owner
  /// gets any permission.
  NewAttributes attributes{};
  IfExists if_exists = IfExists::fail;
  uint64_t verifier = 0;
  /// For a symbolic link. It is not empty, and has no NUL.
  std::string target{};
  DeviceNumber device{};
};

struct Usage {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t available_bytes = 0;  ///< The part of the free bytes that an ordinary user can have.
  uint64_t total_files = 0;
  uint64_t free_files = 0;
  uint64_t available_files = 0;
};

struct Limits {
  uint32_t max_links = INT32_MAX;
  uint32_t max_name = 255;
};

enum class Content : uint8_t { data, hole };

/// Neither range ends past the offset INT64_MAX.
struct CopyRange {
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t count = 0;
};

/// An extended attribute's name is without the `user.` of Linux. It is not empty, and has no NUL.
inline constexpr size_t max_xattr_name = 250;
inline constexpr size_t max_xattr_value = 65536;

struct NewXattr {
  std::string name;
  /// Without a value, the attribute is removed.
  std::optional<std::string> value{};
  bool must_be_new = false;
  bool must_exist = false;
};

/// A tree of files. A read-only back end needs just the first five functions.
///
/// Operations run on many threads at once, and their arguments last until they end. The server has
/// applied the export's rules, and the back end checks the permissions of Context::caller(). A name
/// has 1 to 255 bytes and no slash or NUL, and only lookup() gets "." and "..". An id whose file
/// has gone gives Errc::stale. Every change, except a write with Stability::none and a copy(), is
/// on stable storage when it returns.
class Backend {
 public:
  virtual ~Backend();

  /// Returns the id of the root directory. The signature of every file handle depends on this id,
  /// so all handles go stale if it differs after a restart.
  virtual FileId root() const = 0;
  virtual Task<Result<Attributes>> get_attributes(Context& context, const FileId& file) = 0;
  /// ".." of the root is the root.
  virtual Task<Result<Found>> lookup(Context& context, FileRef& directory,
                                     const std::string& name) = 0;
  /// Gives `listing` the entries, "." and ".." among them, until there are none or it is full.
  virtual Task<Errc> list(Context& context, FileRef& directory, const Listing& listing) = 0;
  /// Reads at most `count` bytes of a regular file.
  virtual Task<Result<ReadData>> read(Context& context, FileRef& file, uint64_t offset,
                                      uint32_t count) = 0;

  /// The target has at most 4,096 bytes. A file that is not a symbolic link gives Errc::invalid,
  /// and by default every file does.
  virtual Task<Result<std::string>> read_link(Context& context, FileRef& file);
  /// Which of the `wanted` Right bits the caller has. The default works them out from get_acls(),
  /// and never grants Right::changing.
  virtual Task<Result<uint32_t>> access(Context& context, FileRef& file, uint32_t wanted);
  /// The default gives zeros.
  virtual Task<Result<Usage>> usage(Context& context, FileRef& file);
  virtual Task<Result<Limits>> limits(Context& context, FileRef& file);

  // By default, these give Errc::read_only.

  /// With `expected_ctime`, it gives Errc::changed unless the file has that ctime.
  virtual Task<Errc> set_attributes(Context& context, FileRef& file, const NewAttributes& wanted,
                                    std::optional<Time> expected_ctime);
  /// Gives the count written, which is short if an error came after some progress. The data ends at
  /// or before the offset INT64_MAX.
  virtual Task<Result<size_t>> write(Context& context, FileRef& file, uint64_t offset,
                                     std::span<const std::byte> data, Stability stability);
  /// Gives nullopt if the file was created but its id or attributes could not be read. A failure
  /// leaves no new directory entry.
  virtual Task<Result<std::optional<Found>>> create(Context& context, FileRef& directory,
                                                    const std::string& name, const NewFile& wanted);
  /// Removes the name of any file but a directory.
  virtual Task<Errc> remove(Context& context, FileRef& directory, const std::string& name);
  virtual Task<Errc> remove_directory(Context& context, FileRef& directory,
                                      const std::string& name);
  virtual Task<Errc> rename(Context& context, FileRef& from, const std::string& old_name,
                            FileRef& to, const std::string& new_name);
  virtual Task<Errc> link(Context& context, FileRef& file, FileRef& directory,
                          const std::string& name);

  /// Puts all that was written to a regular file on stable storage. It needs no permission. The
  /// default has nothing to do.
  virtual Task<Errc> flush(Context& context, FileRef& file);
  /// Counts the possible losses of data that was written with Stability::none. A new count changes
  /// the write verifier, so clients send their data again. After a loss, raise the count before any
  /// flush() of the lost data succeeds. This function must not block.
  virtual uint64_t write_losses() const;

  /// Back ends that return the same number share storage, and so they stall together. The server
  /// counts their calls together when it divides its memory and worker threads. Within a domain, an
  /// inode number should name one file, since the server finds the delegations to recall by domain
  /// and inode number. The domain number is not 0, and never changes. By default each back end has
  /// its own.
  virtual uint64_t storage_domain() const;
  /// The path below the root, for an operator, if it can be told without blocking.
  virtual std::optional<std::string> path_of(const FileId& file) const;

  /// Returns a second id that root() may have returned in an earlier run. Override it only if the
  /// back end can identify its root in two ways, and may choose differently after a restart. The
  /// server still accepts handles that were signed under that id, but signs new handles under
  /// root().
  virtual std::optional<FileId> alternative_root() const;

  // A back end that has ACLs enforces them, keeps them in step with the mode, and gives new files
  // their directory's default ACL.

  /// It needs no permission, and must set `file.attributes`. The default gives the ACL that is
  /// equivalent to the mode bits.
  virtual Task<Result<Acls>> get_acls(Context& context, FileRef& file);
  /// Only the owner and root may set ACLs. The server has checked that the given ACLs are valid,
  /// and that at least one of the two is to change. A default ACL for any file but a directory
  /// gives Errc::access_denied. The base class gives Errc::not_supported.
  virtual Task<Errc> set_acls(Context& context, FileRef& file, const NewAcls& wanted);

  /// Checks that the caller may lock a regular file, which it may if it can read or write it. The
  /// server detects conflicts between clients' locks by itself. If others use the storage too,
  /// return a StorageLocks that holds no lock yet. It must be able to take shared locks, and
  /// exclusive locks too if `kind` is exclusive. The default checks the mode bits, and gives null.
  virtual Task<Result<std::shared_ptr<StorageLocks>>> open_locks(Context& context, FileRef& file,
                                                                 LockKind kind);

  // Only NFS version 4 uses the rest.

  /// A number that differs after every change to the file. It does not block. The default is the
  /// ctime, which must then never be the same for two changes.
  virtual uint64_t change_attribute(const Attributes& file) const;
  /// Keeps a regular file usable after it has lost its last name, until each hold() has had its
  /// release(). release() must not block. The defaults do nothing.
  virtual Task<Errc> hold(Context& context, FileRef& file);
  virtual void release(const FileId& file);

  // By default, these give Errc::not_supported, and clients then do without.

  /// As lseek(2) with SEEK_DATA or SEEK_HOLE, so it gives Errc::no_address past the end.
  virtual Task<Result<uint64_t>> seek(Context& context, FileRef& file, uint64_t offset,
                                      Content wanted);
  /// As fallocate(2). Content::data reserves space, which may make the file longer. Content::hole
  /// punches a hole.
  virtual Task<Errc> fallocate(Context& context, FileRef& file, uint64_t offset, uint64_t length,
                               Content wanted);
  /// Gives the number of bytes copied, which may be short. The data need not be stable until
  /// flush().
  virtual Task<Result<size_t>> copy(Context& context, FileRef& from, FileRef& to,
                                    const CopyRange& range);
  /// As FICLONERANGE, so a count of 0 reaches to the end.
  virtual Task<Errc> clone(Context& context, FileRef& from, FileRef& to, const CopyRange& range);
  /// Getting and listing need the right to read the file, and setting needs the right to write it.
  virtual Task<Result<std::string>> get_xattr(Context& context, FileRef& file,
                                              const std::string& name);
  virtual Task<Result<std::vector<std::string>>> list_xattrs(Context& context, FileRef& file);
  virtual Task<Errc> set_xattr(Context& context, FileRef& file, const NewXattr& wanted);
};

}  // namespace rdmarpc::fs
