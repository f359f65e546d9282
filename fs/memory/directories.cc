// The operations of a RAM disk that find, list, add, move and remove names.
#include <mutex>

#include "fs/memory/inode_access.h"
#include "fs/memory/memory_backend.h"
#include "fs/memory/rules.h"

namespace rdmarpc::fs::memory {
namespace {

// Whether the caller may add a name that is free, at this cost in bytes.
Errc check_addition(const InodeTable& inodes, const Credentials& caller, const Inode& directory,
                    uint64_t cost) {
  if (!directory.permits(caller, Permission::write)) {
    return Errc::access_denied;
  }
  return cost > inodes.free_bytes() ? Errc::no_space : Errc::ok;
}

// Whether `file` can be removed, or replaced, as a directory or as another kind.
Errc check_unlink(const Credentials& caller, const Inode& directory, const Inode& file,
                  bool as_directory) {
  if (const Errc status = check_removal(caller, directory, file.attributes); failed(status)) {
    return status;
  }
  if (file.is_directory() != as_directory) {
    return as_directory ? Errc::not_directory : Errc::is_directory;
  }
  return file.entries_by_cookie.empty() ? Errc::ok : Errc::not_empty;
}

Errc unlink_name(InodeTable& inodes, const Credentials& caller, FileRef& ref,
                 const std::string& name, bool as_directory) {
  const InodeAccess directory(inodes, ref, InodeAccess::Use::change);
  if (const Errc status = directory.check_directory(caller, Permission::execute); failed(status)) {
    return status;
  }
  const Inode* file = directory->child(name);
  const Errc status =
      file == nullptr ? Errc::not_found : check_unlink(caller, *directory, *file, as_directory);
  if (!failed(status)) {
    inodes.remove_name(*directory, name);
  }
  return status;
}

Errc reuse_file(InodeTable& inodes, const Credentials& caller, Inode& file, const NewFile& wanted) {
  if (wanted.type != FileType::regular || file.attributes.type != FileType::regular ||
      wanted.if_exists == NewFile::IfExists::fail) {
    return Errc::exists;
  }
  if (wanted.if_exists == NewFile::IfExists::compare_verifier) {
    return file.verifier == wanted.verifier && file.attributes.size == 0 ? Errc::ok : Errc::exists;
  }
  if (wanted.attributes.size) {
    // This CREATE acts as open(2) with O_TRUNC, so even the owner needs write permission.
    if (!file.permits(caller, Permission::write)) {
      return Errc::access_denied;
    }
    inodes.resize(file, *wanted.attributes.size);
    clear_set_id_after_write(caller, file.attributes);
  }
  return Errc::ok;
}

bool lies_within(const Inode* directory, const Inode& top) {
  while (directory != &top && directory != directory->parent) {
    directory = directory->parent;
  }
  return directory == &top;
}

Result<std::optional<Found>> create_name(InodeTable& inodes, const Credentials& caller,
                                         FileRef& directory, const std::string& name,
                                         const NewFile& wanted) {
  const InodeAccess parent(inodes, directory, InodeAccess::Use::change);
  if (const Errc status = parent.check_directory(caller, Permission::execute); failed(status)) {
    return status;
  }
  if (Inode* existing = parent->child(name)) {
    if (const Errc status = reuse_file(inodes, caller, *existing, wanted); failed(status)) {
      return status;
    }
    return std::optional(inodes.describe(*existing));
  }
  const Attributes attributes = first_attributes(caller, parent->attributes, wanted);
  Acls acls = first_acls(*parent, attributes);
  const uint64_t cost = InodeTable::inode_cost + InodeTable::name_cost(name) +
                        wanted.target.size() + InodeTable::acl_cost(acls);
  if (const Errc status = check_addition(inodes, caller, *parent, cost); failed(status)) {
    return status;
  }
  if ((wanted.type == FileType::block || wanted.type == FileType::character) && !caller.is_root()) {
    return Errc::not_permitted;
  }
  Inode& file = inodes.make(attributes, wanted.target);
  inodes.set_acls(file, std::move(acls));
  if (wanted.type == FileType::regular && wanted.attributes.size) {
    inodes.resize(file, *wanted.attributes.size);
  }
  if (wanted.if_exists == NewFile::IfExists::compare_verifier) {
    file.verifier = wanted.verifier;
  }
  const NewAttributes times{.atime = wanted.attributes.atime, .mtime = wanted.attributes.mtime};
  apply_attributes(caller, file, times, inodes.next_ctime());
  inodes.add_name(*parent, name, file);
  return std::optional(inodes.describe(file));
}

Errc move_name(InodeTable& inodes, const Credentials& caller, FileRef& from,
               const std::string& old_name, FileRef& to, const std::string& new_name) {
  const InodeAccess source(inodes, from, InodeAccess::Use::change);
  const InodeAccess target(inodes, to, InodeAccess::Use::change);
  Errc status = source.check_directory(caller, Permission::execute);
  status = failed(status) ? status : target.check_directory(caller, Permission::execute);
  if (failed(status)) {
    return status;
  }
  Inode* const moved = source->child(old_name);
  const Inode* const replaced = target->child(new_name);
  // Between two names of one file, a rename does nothing.
  if (moved == nullptr || moved == replaced) {
    return moved == nullptr ? Errc::not_found : Errc::ok;
  }
  if (moved->is_directory() && lies_within(&*target, *moved)) {
    return Errc::invalid;
  }
  status = check_removal(caller, *source, moved->attributes);
  if (!failed(status)) {
    const size_t growth = new_name.size() - std::min(old_name.size(), new_name.size());
    status = replaced != nullptr ? check_unlink(caller, *target, *replaced, moved->is_directory())
                                 : check_addition(inodes, caller, *target, growth);
  }
  if (failed(status)) {
    return status;
  }
  // A directory that gets another parent has its ".." changed.
  if (moved->is_directory() && from.id != to.id && !moved->permits(caller, Permission::write)) {
    return Errc::access_denied;
  }
  if (replaced != nullptr) {
    inodes.remove_name(*target, new_name);
  }
  inodes.add_name(*target, new_name, *moved);
  inodes.remove_name(*source, old_name);
  return Errc::ok;
}

}  // namespace

Task<Result<Found>> MemoryBackend::lookup(Context& context, FileRef& directory,
                                          const std::string& name) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, directory, InodeAccess::Use::look);
  if (const Errc status = used.check_directory(context.caller(), Permission::execute);
      failed(status)) {
    co_return status;
  }
  const Inode* file = name == "." ? &*used : name == ".." ? used->parent : used->child(name);
  if (file == nullptr) {
    co_return Errc::not_found;
  }
  co_return inodes_.describe(*file);
}

Task<Errc> MemoryBackend::list(Context& context, FileRef& directory, const Listing& listing) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, directory, InodeAccess::Use::look);
  if (const Errc status = used.check_directory(context.caller(), Permission::read);
      failed(status)) {
    co_return status;
  }
  if (listing.cookie > INT64_MAX) {
    co_return Errc::bad_cookie;
  }
  const bool with_files =
      listing.with_files && used->permits(context.caller(), Permission::execute);
  const auto add = [&](std::string_view name, const Inode& file, uint64_t cookie) {
    return cookie <= listing.cookie ||
           listing.add({name, file.attributes.inode, cookie,
                        with_files ? std::optional(inodes_.describe(file)) : std::nullopt});
  };
  if (add(".", *used, 1) && add("..", *used->parent, 2)) {
    auto next = used->entries_by_cookie.upper_bound(listing.cookie);
    while (next != used->entries_by_cookie.end() &&
           add(next->second.name, *next->second.file, next->first)) {
      ++next;
    }
  }
  co_return Errc::ok;
}

Task<Result<std::optional<Found>>> MemoryBackend::create(Context& context, FileRef& directory,
                                                         const std::string& name,
                                                         const NewFile& wanted) {
  return change_then_free_blocks<Result<std::optional<Found>>>(
      context, [&] { return create_name(inodes_, context.caller(), directory, name, wanted); });
}

Task<Errc> MemoryBackend::remove(Context& context, FileRef& directory, const std::string& name) {
  return change_then_free_blocks<Errc>(
      context, [&] { return unlink_name(inodes_, context.caller(), directory, name, false); });
}

Task<Errc> MemoryBackend::remove_directory(Context& context, FileRef& directory,
                                           const std::string& name) {
  const std::lock_guard lock(mutex_);
  co_return unlink_name(inodes_, context.caller(), directory, name, true);
}

Task<Errc> MemoryBackend::rename(Context& context, FileRef& from, const std::string& old_name,
                                 FileRef& to, const std::string& new_name) {
  return change_then_free_blocks<Errc>(
      context, [&] { return move_name(inodes_, context.caller(), from, old_name, to, new_name); });
}

Task<Errc> MemoryBackend::link(Context& context, FileRef& file, FileRef& directory,
                               const std::string& name) {
  const Credentials& caller = context.caller();
  const std::lock_guard lock(mutex_);
  const InodeAccess linked(inodes_, file, InodeAccess::Use::look);
  const InodeAccess parent(inodes_, directory, InodeAccess::Use::change);
  Errc status = linked ? parent.check_directory(caller, Permission::execute) : Errc::stale;
  if (failed(status) || parent->child(name) != nullptr) {
    co_return failed(status) ? status : Errc::exists;
  }
  if (linked->is_directory() || !may_link(caller, *linked)) {
    co_return Errc::not_permitted;
  }
  // A file that is open but has lost its last name cannot be linked again, as on Linux.
  if (linked->attributes.links == 0) {
    co_return Errc::not_found;
  }
  status = linked->attributes.links >= Limits{}.max_links
               ? Errc::too_many_links
               : check_addition(inodes_, caller, *parent, InodeTable::name_cost(name));
  if (!failed(status)) {
    inodes_.add_name(*parent, name, *linked);
  }
  co_return status;
}

}  // namespace rdmarpc::fs::memory
