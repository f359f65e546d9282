// The files of a RAM disk, and the account of its space. Nothing here checks a permission or takes
// a lock. The table owns each Inode until it loses its last name.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "fs/memory/file_data.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::memory {

struct Inode {
  struct Entry {
    std::string name;
    Inode* file = nullptr;
  };

  bool is_directory() const { return attributes.type == FileType::directory; }
  /// The file that has this name in a directory, or null.
  Inode* child(std::string_view name) const;
  /// Whether the mode and the ACL give the caller all of these Permission bits.
  bool permits(const Credentials& caller, unsigned wanted) const {
    return fs::permits(caller, attributes, access_acl(), wanted);
  }
  /// Returns the ACL to pass to the permission checks of acl.h. For a file without an ACL it
  /// returns an empty one, which makes those checks use the mode. Do not read permissions from that
  /// empty ACL.
  const Acl& access_acl() const;

  Attributes attributes{};
  /// It is null if the file has no ACL beyond its mode. Otherwise its access ACL agrees with the
  /// mode.
  std::unique_ptr<Acls> acls{};
  FileData data{};
  std::string link_target{};
  std::map<std::string, std::string> xattrs{};
  /// This counts the calls of hold() that are not yet released. A held file outlasts its last name.
  size_t holds = 0;
  /// The verifier of an exclusive creation, until the attributes are set.
  std::optional<uint64_t> verifier{};

  /// These are the directory and the cookie of the file's newest name. `parent` is null once that
  /// name is removed, even if the file has other names.
  Inode* parent = nullptr;
  uint64_t cookie = 0;

  // Only a directory uses the next two members. Cookies only grow, so a removal moves no other
  // entry.
  std::map<uint64_t, Entry> entries_by_cookie{};
  /// The keys view the names in `entries_by_cookie`.
  std::map<std::string_view, uint64_t> cookies_by_name{};
};

class InodeTable {
 public:
  // What each thing is charged, which is a little over what it takes of the heap.
  static constexpr uint64_t block_cost = FileData::block_size + 64;
  static constexpr uint64_t inode_cost = 512;
  static uint64_t name_cost(std::string_view name) { return 192 + name.size(); }
  static uint64_t xattr_cost(std::string_view name, std::string_view value) {
    return 160 + name.size() + value.size();
  }
  static uint64_t acl_cost(const Acls& acls);

  /// "." and ".." have the cookies before this.
  static constexpr uint64_t first_cookie = 3;

  /// The root belongs to `owner`, and is open to everyone as /tmp is.
  InodeTable(uint64_t capacity, const Credentials& owner);

  uint64_t capacity() const { return capacity_; }
  void set_capacity(uint64_t bytes) { capacity_ = bytes; }
  uint64_t free_bytes() const { return capacity_ - std::min(used_, capacity_); }
  uint64_t files() const { return inodes_.size(); }

  FileId root_id() const { return id_of(root_number); }
  Found describe(const Inode& file) const {
    return {id_of(file.attributes.inode), file.attributes};
  }
  /// Null if the file is gone, or the id is another table's.
  const Inode* find(const FileId& id) const;
  Inode* find(const FileId& id) { return const_cast<Inode*>(std::as_const(*this).find(id)); }
  /// The path from the root, if it is known and at most PATH_MAX long.
  static std::optional<std::string> path_of(const Inode& file);

  /// Each call gives a later time than the last, so that clients see every change.
  Time next_ctime();

  // The caller has checked that there is space for these.

  /// The new file must be given a name at once.
  Inode& make(const Attributes& attributes, const std::string& link_target);
  void add_name(Inode& directory, const std::string& name, Inode& file);
  /// It also sets the mode's nine bits.
  void set_acls(Inode& file, Acls acls);

  /// Destroys the file if this was its last name. If the name belongs to a directory, that
  /// directory must be empty, unless a rename has already added its new name.
  void remove_name(Inode& directory, const std::string& name);
  /// Returns how many bytes there was space for.
  size_t write(Inode& file, uint64_t offset, std::span<const std::byte> data);
  void resize(Inode& file, uint64_t size);
  /// These two return false if there is no space.
  bool fallocate(Inode& file, uint64_t offset, uint64_t length, Content wanted);
  bool set_xattr(Inode& file, const NewXattr& wanted);
  /// Destroys a file that has neither a name nor a hold.
  void destroy_if_unused(Inode& file);

  /// The blocks that the last change has cut off, if they are too many to free with the lock held.
  /// Take them after each remove_name() or resize() of a regular file.
  FileData take_discarded() { return std::exchange(discarded_, {}); }
  /// The blocks from take_discarded() count as used until this is called for them.
  void note_freed(uint64_t blocks) { used_ -= blocks * block_cost; }

 private:
  static constexpr uint64_t root_number = 1;

  FileId id_of(uint64_t number) const;
  void touch_after_name_change(Inode& directory, Inode& file);
  /// Charges for a change to the number of the file's blocks.
  void count_blocks(Inode& file);
  void discard_from(Inode& file, uint64_t offset);

  /// It is in every id, so that no id of another table or an earlier run is taken for one of ours.
  std::array<std::byte, 8> instance_{};
  uint64_t capacity_;
  uint64_t used_ = 0;
  uint64_t next_number_ = root_number;
  uint64_t next_cookie_ = first_cookie;
  int64_t last_ctime_ = 0;
  std::unordered_map<uint64_t, Inode> inodes_;
  FileData discarded_;
};

}  // namespace rdmarpc::fs::memory
