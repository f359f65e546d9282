#include "programs/nfs4/server/navigation.h"

#include <climits>

#include "fs/paths.h"

namespace rdmarpc::nfs4 {
namespace {

// A worker serves one storage domain, so a call returns to its shard before entering another
// export.
Task<> leave_worker(Compound& compound) {
  if (compound.call.on_worker()) {
    co_await compound.call.resume_on_shard();
  }
}

Task<Stat> go_to_directory(Compound& compound, const PseudoDirectory& directory,
                           Position& position) {
  std::shared_ptr<fs::Export> exported = compound.tree().export_for(directory, compound.address());
  if (!exported) {
    position = {.pseudo = &directory, .handle = directory.handle()};
    co_return Stat::ok;
  }
  co_await leave_worker(compound);
  const std::shared_ptr<fs::ExportCall> files = compound.new_export_call();
  Task<fs::Errc> entering = files->enter_to_mount(compound.core.exports(), std::move(exported));
  const fs::Errc status = co_await entering;
  if (!failed(status)) {
    position = {.files = files, .handle = files->handle_of(files->root()), .file = {files->root()}};
  }
  co_return to_wire(status);
}

// An export within another has rules of its own, and so it is found by its path.
const PseudoDirectory* pseudo_child(Compound& compound, const Position& directory,
                                    const std::string& name) {
  const PseudoTree& tree = compound.tree();
  const PseudoDirectory* above = directory.pseudo;
  if (above == nullptr && tree.has_name(name)) {
    const fs::ExportCall& files = *directory.files;
    const fs::ResolvedVolume volume = compound.core.exports().resolve_volume(files.fsid());
    const bool is_top = !volume.nested && directory.file.id == files.root();
    const std::string below = is_top ? "." : volume.display_path_of(directory.handle);
    above = below.empty()
                ? nullptr
                : tree.find(fs::names_in_path(files.exported().options().path + "/" + below));
  }
  if (above == nullptr) {
    return nullptr;
  }
  const auto child = above->children.find(name);
  const bool is_there =
      child != above->children.end() && tree.is_visible(*child->second, compound.address());
  return is_there ? child->second : nullptr;
}

// This finds an inner export whose path has a symbolic link, or has been renamed.
const PseudoDirectory* export_at(Compound& compound, const Position& directory,
                                 const fs::Found& child) {
  const fs::ExportCall& files = *directory.files;
  return child.attributes.type == fs::FileType::directory &&
                 files.exported().options().is_local_directory()
             ? compound.tree().export_at(files.storage_domain(), child.id, compound.address())
             : nullptr;
}

Task<Stat> go_to_reached(Compound& compound, const Position& from, const fs::LookupResult& reached,
                         Position& position) {
  Position next{.files = from.files, .handle = reached.handle};
  if (failed(from.files->resolve(reached.handle, next.file))) {
    const Stat status = co_await go_to_handle(compound, reached.handle, next);
    if (failed(status)) {
      co_return status;
    }
  }
  next.file.attributes = reached.attributes;
  position = std::move(next);
  co_return Stat::ok;
}

// Goes down from the root, since a directory above an export may lie in another export.
Task<Stat> go_to_parent_by_path(Compound& compound, const PseudoDirectory& directory,
                                Position& position) {
  const PseudoDirectory& root = compound.tree().root_for(compound.address());
  std::vector<const PseudoDirectory*> way;
  const PseudoDirectory* above = &directory;
  for (; above != &root && above != nullptr; above = above->parent) {
    way.push_back(above);
  }
  if (above == nullptr || way.empty()) {
    co_return Stat::noent;
  }
  Position next;
  Stat status = co_await go_to_directory(compound, root, next);
  for (; !failed(status) && way.size() > 1; way.pop_back()) {
    Position from = next;
    status = co_await go_to_child(compound, from, way.back()->name, next);
  }
  if (!failed(status)) {
    position = std::move(next);
  }
  co_return status;
}

}  // namespace

Stat check_name(const std::string& name) {
  if (name.empty()) {
    return Stat::inval;
  }
  if (name == "." || name == "..") {
    return Stat::badname;
  }
  if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return Stat::badchar;
  }
  return name.size() > NAME_MAX ? Stat::nametoolong : Stat::ok;
}

Position position_of(const Position& directory, const fs::Found& file) {
  return {.files = directory.files,
          .handle = directory.files->handle_of(file.id),
          .file = {file.id, file.attributes}};
}

Task<Stat> go_to_handle(Compound& compound, const fs::Handle& handle, Position& position) {
  if (const std::optional<uint64_t> id = PseudoTree::id_in(handle)) {
    const PseudoDirectory* const directory = compound.tree().find(*id);
    if (directory == nullptr || (directory->parent != nullptr &&
                                 !compound.tree().is_visible(*directory, compound.address()))) {
      co_return Stat::stale;
    }
    position = {.pseudo = directory, .handle = handle};
    co_return Stat::ok;
  }
  Position next{.files = compound.current.files, .handle = handle};
  if (!next.files || failed(next.files->resolve(handle, next.file))) {
    co_await leave_worker(compound);
    next.files = compound.new_export_call();
    fs::Errc status =
        co_await next.files->enter(compound.core.exports(), handle, fs::ExportCall::Intent::read);
    status = failed(status) ? status : next.files->resolve(handle, next.file);
    if (failed(status)) {
      co_return to_wire(status);
    }
  }
  position = std::move(next);
  co_return Stat::ok;
}

Task<Stat> go_to_root(Compound& compound, Position& position) {
  return go_to_directory(compound, compound.tree().root_for(compound.address()), position);
}

Task<Stat> go_to_child(Compound& compound, Position& directory, const std::string& name,
                       Position& child) {
  fs::Result<fs::LookupResult> reached = fs::Errc::not_found;
  if (directory.files) {
    reached = co_await directory.files->lookup(directory.file, name);
  }
  // The pseudo tree is checked after the look-up, which lets the back end tell the directory's
  // path.
  if (const PseudoDirectory* const pseudo = pseudo_child(compound, directory, name)) {
    const bool is_served_directory = reached &&
                                     reached->attributes.type == fs::FileType::directory &&
                                     !directory.files->is_empty_directory(reached->id);
    const bool is_delayed = reached.error() == fs::Errc::try_later;
    if (!is_delayed &&
        (!is_served_directory || compound.tree().export_for(*pseudo, compound.address()))) {
      co_return co_await go_to_directory(compound, *pseudo, child);
    }
  }
  if (!reached) {
    co_return to_wire(reached.error(), directory.file);
  }
  if (const PseudoDirectory* const inner = export_at(compound, directory, *reached)) {
    co_return co_await go_to_directory(compound, *inner, child);
  }
  co_return co_await go_to_reached(compound, directory, *reached, child);
}

Task<bool> crosses_file_system(Compound& compound, Position& directory, const std::string& name,
                               const std::optional<fs::Found>& listed) {
  const PseudoDirectory* const pseudo = pseudo_child(compound, directory, name);
  if (pseudo != nullptr && compound.tree().export_for(*pseudo, compound.address())) {
    co_return true;
  }
  if (listed || !directory.files) {
    co_return listed&& export_at(compound, directory, *listed) != nullptr;
  }
  co_return co_await directory.files->is_border(directory.file, name);
}

Task<Stat> go_to_parent(Compound& compound, Position& position) {
  const PseudoDirectory* pseudo = position.pseudo;
  if (pseudo == nullptr) {
    fs::ExportCall& files = *position.files;
    const bool is_top = files.fsid() == files.exported().id() && position.file.id == files.root() &&
                        !files.is_empty_directory(position.file.id);
    pseudo = is_top ? compound.tree().find(files.exported().path_components()) : nullptr;
  }
  if (pseudo != nullptr) {
    co_return co_await go_to_parent_by_path(compound, *pseudo, position);
  }
  const std::string dots = "..";
  const fs::Result<fs::LookupResult> reached = co_await position.files->lookup(position.file, dots);
  if (!reached) {
    co_return to_wire(reached.error(), position.file);
  }
  co_return co_await go_to_reached(compound, position, *reached, position);
}

}  // namespace rdmarpc::nfs4
