#include "programs/nfs4/server/pseudo_tree.h"

#include <algorithm>
#include <ctime>

namespace rdmarpc::nfs4 {
namespace {

// The first byte is the version of the format, which docs/internals/file-handles.md describes.
constexpr uint32_t pseudo_handle_form = 0x0200'0000;
constexpr uint32_t pseudo_handle_size = 12;

}  // namespace

fs::Handle PseudoDirectory::handle() const {
  fs::Handle made{.size = pseudo_handle_size};
  xdr::Encoder(made.data)(pseudo_handle_form, id);
  return made;
}

std::optional<uint64_t> PseudoTree::id_in(const fs::Handle& handle) {
  uint32_t form = 0;
  uint64_t id = 0;
  const bool is_pseudo = handle.size == pseudo_handle_size &&
                         xdr::Decoder(handle.bytes())(form, id) && form == pseudo_handle_form;
  return is_pseudo ? std::optional(id) : std::nullopt;
}

PseudoTree::PseudoTree(const fs::ExportTable& exports)
    : exports_(exports), generation_(exports.generation()) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  made_at_ = {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
  const auto directory_at = [this](const std::string& path) {
    const uint64_t id = fs::export_id_for(path);
    directories_[id].id = id;
    return &directories_[id];
  };
  root_ = directory_at("/");
  for (const std::shared_ptr<fs::Export>& exported : exports.all()) {
    PseudoDirectory* directory = root_;
    std::string path;
    for (const std::string& name : exported->path_components()) {
      PseudoDirectory* const child = directory_at(path += "/" + name);
      child->parent = directory;
      child->name = name;
      directory->children[name] = child;
      names_.insert(name);
      directory = child;
    }
    directory->export_id = exported->id();
    fsid_0_ = exported->id() == 0 ? directory : fsid_0_;
    if (const std::shared_ptr<fs::Volume> volume = exported->last_volume()) {
      const fs::Backend& backend = volume->backend();
      for (const fs::FileId& id :
           {backend.root(), backend.alternative_root().value_or(backend.root())}) {
        by_root_.insert({{exported->storage_domain(), id}, directory});
      }
    }
  }
}

const PseudoDirectory* PseudoTree::export_at(uint64_t storage_domain, const fs::FileId& directory,
                                             const Address& client) const {
  for (auto [next, end] = by_root_.equal_range({storage_domain, directory}); next != end; ++next) {
    if (export_for(*next->second, client)) {
      return next->second;
    }
  }
  return nullptr;
}

const PseudoDirectory* PseudoTree::find(uint64_t id) const {
  const auto found = directories_.find(id);
  return found == directories_.end() ? nullptr : &found->second;
}

const PseudoDirectory* PseudoTree::find(const std::vector<std::string>& names) const {
  const PseudoDirectory* directory = root_;
  for (const std::string& name : names) {
    const auto child = directory->children.find(name);
    if (child == directory->children.end()) {
      return nullptr;
    }
    directory = child->second;
  }
  return directory;
}

fs::Attributes PseudoTree::attributes_of(const PseudoDirectory& directory) const {
  return {.type = fs::FileType::directory,
          .mode = 0555,
          .links = static_cast<uint32_t>(2 + directory.children.size()),
          .size = 4096,
          // A program with 32-bit inode numbers could not stat a directory with a larger number.
          .inode = directory.id % INT32_MAX + 1,
          .atime = made_at_,
          .mtime = made_at_,
          .ctime = made_at_,
          .change = made_at_.in_nanoseconds()};
}

const PseudoDirectory& PseudoTree::root_for(const Address& client) const {
  return fsid_0_ != nullptr && export_for(*fsid_0_, client) ? *fsid_0_ : *root_;
}

std::shared_ptr<fs::Export> PseudoTree::export_for(const PseudoDirectory& directory,
                                                   const Address& client) const {
  std::shared_ptr<fs::Export> exported =
      directory.export_id ? exports_.find(*directory.export_id) : nullptr;
  const fs::Verdict verdict = exported ? exported->clients().judge(client) : fs::Verdict();
  return verdict.rule != nullptr || verdict.undecided != nullptr ? exported : nullptr;
}

bool PseudoTree::is_visible(const PseudoDirectory& directory, const Address& client) const {
  return export_for(directory, client) || std::ranges::any_of(directory.children, [&](auto& child) {
           return is_visible(*child.second, client);
         });
}

}  // namespace rdmarpc::nfs4
