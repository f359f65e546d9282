#include "fs/memory/inode_table.h"

#include <sodium.h>

#include <algorithm>
#include <chrono>

namespace rdmarpc::fs::memory {

static_assert(sizeof(Inode) + 64 <= InodeTable::inode_cost);

Inode* Inode::child(std::string_view name) const {
  const auto found = cookies_by_name.find(name);
  return found == cookies_by_name.end() ? nullptr : entries_by_cookie.at(found->second).file;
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

Inode* InodeTable::find(const FileId& id) {
  const auto found = inodes_.find(id.inode);
  return found == inodes_.end() || id != id_of(id.inode) ? nullptr : &found->second;
}

Time InodeTable::tick() {
  constexpr int64_t second = 1'000'000'000;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  last_tick_ = std::max<int64_t>(now.count(), last_tick_ + 1);
  return {last_tick_ / second, static_cast<uint32_t>(last_tick_ % second)};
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
  made.atime = made.mtime = made.ctime = tick();
  used_ += inode_cost + link_target.size();
  return file;
}

void InodeTable::note_new_names(Inode& directory, Inode& file) {
  directory.attributes.mtime = directory.attributes.ctime = file.attributes.ctime = tick();
}

void InodeTable::add_name(Inode& directory, const std::string& name, Inode& file) {
  const uint64_t cookie = next_cookie_++;
  const Inode::Entry& entry = directory.entries_by_cookie[cookie] = {name, &file};
  directory.cookies_by_name.emplace(entry.name, cookie);
  used_ += name_cost(name);
  ++file.attributes.links;
  if (file.is_directory()) {
    file.parent = &directory;
    ++directory.attributes.links;
  }
  note_new_names(directory, file);
}

void InodeTable::remove_name(Inode& directory, const std::string& name) {
  Inode& file = *directory.child(name);
  const uint64_t cookie = directory.cookies_by_name.extract(name).mapped();
  directory.entries_by_cookie.erase(cookie);
  used_ -= name_cost(name);
  directory.attributes.links -= file.is_directory() ? 1 : 0;
  note_new_names(directory, file);
  if (--file.attributes.links == (file.is_directory() ? 1U : 0U)) {
    used_ -= inode_cost + file.link_target.size() + file.data.blocks() * block_cost;
    inodes_.erase(uint64_t{file.attributes.inode});
  }
}

void InodeTable::count_blocks(Inode& file) {
  used_ -= file.attributes.used / FileData::block_size * block_cost;
  used_ += file.data.blocks() * block_cost;
  file.attributes.used = file.data.blocks() * FileData::block_size;
}

size_t InodeTable::write(Inode& file, uint64_t offset, std::span<const std::byte> data) {
  const size_t done = file.data.write(offset, data, free_bytes() / block_cost);
  if (done != 0) {
    count_blocks(file);
    file.attributes.size = std::max(file.attributes.size, offset + done);
    file.attributes.mtime = file.attributes.ctime = tick();
  }
  return done;
}

void InodeTable::resize(Inode& file, uint64_t size) {
  file.data.discard_from(size);
  count_blocks(file);
  file.attributes.size = size;
  file.attributes.mtime = file.attributes.ctime = tick();
}

}  // namespace rdmarpc::fs::memory
