#include "fs/memory/inode_table.h"

#include <sodium.h>

#include <algorithm>
#include <chrono>
#include <climits>

namespace rdmarpc::fs::memory {

static_assert(sizeof(Inode) + 64 <= InodeTable::inode_cost);

Inode* Inode::child(std::string_view name) const {
  const auto found = cookies_by_name.find(name);
  return found == cookies_by_name.end() ? nullptr : entries_by_cookie.at(found->second).file;
}

const Acl& Inode::access_acl() const {
  static const Acl minimal;
  return acls ? acls->access : minimal;
}

uint64_t InodeTable::acl_cost(const Acls& acls) {
  const auto named = [](const Acl& acl) { return acl.users.size() + acl.groups.size(); };
  static_assert(sizeof(Acls) + 16 <= 320);
  if (acls.access.is_minimal() && !acls.defaults) {
    return 0;
  }
  return 320 + 48 * (named(acls.access) + (acls.defaults ? named(*acls.defaults) : 0));
}

InodeTable::InodeTable(uint64_t capacity, const Credentials& owner) : capacity_(capacity) {
  randombytes_buf(instance_.data(), instance_.size());
  Inode& root =
      make({.type = FileType::directory, .mode = 01777, .uid = owner.uid, .gid = owner.gid}, {});
  root.parent = &root;
  ++root.attributes.links;
}

FileId InodeTable::id_of(uint64_t number) const {
  FileId id{.inode = number, .tag_size = sizeof instance_};
  std::ranges::copy(instance_, id.tag.begin());
  return id;
}

const Inode* InodeTable::find(const FileId& id) const {
  const auto found = inodes_.find(id.inode);
  return found == inodes_.end() || id != id_of(id.inode) ? nullptr : &found->second;
}

std::optional<std::string> InodeTable::path_of(const Inode& file) {
  std::string path;
  for (const Inode* each = &file; each->parent != each; each = each->parent) {
    if (each->parent == nullptr || path.size() > PATH_MAX) {
      return std::nullopt;
    }
    path.insert(0,
                each->parent->entries_by_cookie.at(each->cookie).name + (path.empty() ? "" : "/"));
  }
  return path;
}

Time InodeTable::next_ctime() {
  constexpr int64_t second = 1'000'000'000;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  last_ctime_ = std::max<int64_t>(now.count(), last_ctime_ + 1);
  return {last_ctime_ / second, static_cast<uint32_t>(last_ctime_ % second)};
}

Inode& InodeTable::make(const Attributes& attributes, const std::string& link_target) {
  Inode& file = inodes_[next_number_];
  file.link_target = link_target;
  Attributes& made = file.attributes;
  made = attributes;
  made.inode = next_number_++;
  // A directory's "." counts as a link.
  made.links = file.is_directory() ? 1 : 0;
  made.size = file.is_directory() ? FileData::block_size : link_target.size();
  made.atime = made.mtime = made.ctime = next_ctime();
  used_ += inode_cost + link_target.size();
  return file;
}

void InodeTable::touch_after_name_change(Inode& directory, Inode& file) {
  directory.attributes.mtime = directory.attributes.ctime = file.attributes.ctime = next_ctime();
}

void InodeTable::add_name(Inode& directory, const std::string& name, Inode& file) {
  const uint64_t cookie = next_cookie_++;
  const Inode::Entry& entry = directory.entries_by_cookie[cookie] = {name, &file};
  directory.cookies_by_name.emplace(entry.name, cookie);
  used_ += name_cost(name);
  ++file.attributes.links;
  file.parent = &directory;
  file.cookie = cookie;
  if (file.is_directory()) {
    ++directory.attributes.links;
  }
  touch_after_name_change(directory, file);
}

void InodeTable::set_acls(Inode& file, Acls acls) {
  const uint64_t cost = acl_cost(acls);
  file.attributes.mode = (file.attributes.mode & 07000) | acls.access.mode();
  file.attributes.ctime = next_ctime();
  used_ += cost - (file.acls ? acl_cost(*file.acls) : 0);
  file.acls = cost == 0 ? nullptr : std::make_unique<Acls>(std::move(acls));
}

void InodeTable::remove_name(Inode& directory, const std::string& name) {
  Inode& file = *directory.child(name);
  const uint64_t cookie = directory.cookies_by_name.extract(name).mapped();
  directory.entries_by_cookie.erase(cookie);
  used_ -= name_cost(name);
  if (file.cookie == cookie) {
    file.parent = nullptr;
  }
  directory.attributes.links -= file.is_directory() ? 1 : 0;
  touch_after_name_change(directory, file);
  --file.attributes.links;
  destroy_if_unused(file);
}

void InodeTable::destroy_if_unused(Inode& file) {
  if (file.attributes.links != (file.is_directory() ? 1U : 0U) || file.holds != 0) {
    return;
  }
  discard_from(file, 0);
  used_ -= inode_cost + file.link_target.size() + (file.acls ? acl_cost(*file.acls) : 0);
  for (const auto& [name, value] : file.xattrs) {
    used_ -= xattr_cost(name, value);
  }
  inodes_.erase(uint64_t{file.attributes.inode});
}

bool InodeTable::set_xattr(Inode& file, const NewXattr& wanted) {
  const auto old = file.xattrs.find(wanted.name);
  const uint64_t old_cost = old == file.xattrs.end() ? 0 : xattr_cost(old->first, old->second);
  const uint64_t cost = wanted.value ? xattr_cost(wanted.name, *wanted.value) : 0;
  if (cost > old_cost + free_bytes()) {
    return false;
  }
  used_ += cost - old_cost;
  file.xattrs.erase(wanted.name);
  if (wanted.value) {
    file.xattrs.emplace(wanted.name, *wanted.value);
  }
  file.attributes.ctime = next_ctime();
  return true;
}

bool InodeTable::fallocate(Inode& file, uint64_t offset, uint64_t length, Content wanted) {
  const uint64_t end = offset + length;
  if (wanted == Content::hole) {
    file.data.punch(offset, length);
    count_blocks(file);
  } else {
    // Writing one zero into a hole gives it its block.
    constexpr std::array<std::byte, 1> zero{};
    for (uint64_t at = file.data.next_hole(offset, end); at < end;
         at = file.data.next_hole(at, end)) {
      if (write(file, at, zero) == 0) {
        return false;
      }
    }
    file.attributes.size = std::max(file.attributes.size, end);
  }
  file.attributes.mtime = file.attributes.ctime = next_ctime();
  return true;
}

void InodeTable::count_blocks(Inode& file) {
  used_ -= file.attributes.used / FileData::block_size * block_cost;
  used_ += file.data.blocks() * block_cost;
  file.attributes.used = file.data.blocks() * FileData::block_size;
}

void InodeTable::discard_from(Inode& file, uint64_t offset) {
  // Freeing these takes no longer than copying one large WRITE.
  constexpr uint64_t most_freed_at_once = 256;
  FileData rest = file.data.split_off(offset);
  count_blocks(file);
  if (rest.blocks() > most_freed_at_once) {
    used_ += rest.blocks() * block_cost;
    discarded_ = std::move(rest);
  }
}

size_t InodeTable::write(Inode& file, uint64_t offset, std::span<const std::byte> data) {
  const size_t done = file.data.write(offset, data, free_bytes() / block_cost);
  if (done != 0) {
    count_blocks(file);
    file.attributes.size = std::max(file.attributes.size, offset + done);
    file.attributes.mtime = file.attributes.ctime = next_ctime();
  }
  return done;
}

void InodeTable::resize(Inode& file, uint64_t size) {
  discard_from(file, size);
  file.attributes.size = size;
  file.attributes.mtime = file.attributes.ctime = next_ctime();
}

}  // namespace rdmarpc::fs::memory
