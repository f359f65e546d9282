// The operations that add, move and remove names.
#include <climits>

#include "programs/nfs4/operations/creation.h"
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/server/navigation.h"

namespace rdmarpc::nfs4::serve {
namespace {

// A regular file is made by OPEN.
std::optional<fs::FileType> type_to_create(FileType type) {
  // The types are in the order of FileType, starting at FileType::directory.
  constexpr std::array types{fs::FileType::directory, fs::FileType::block,  fs::FileType::character,
                             fs::FileType::symlink,   fs::FileType::socket, fs::FileType::fifo};
  const uint32_t index = static_cast<uint32_t>(type) - static_cast<uint32_t>(FileType::directory);
  return index < types.size() ? std::optional(types.at(index)) : std::nullopt;
}

Stat check_new_name(const Position& directory, const std::string& name) {
  const Stat status = directory ? check_name(name) : Stat::nofilehandle;
  return failed(status) ? status : Compound::need_writable(directory);
}

// The saved file must lie in the file system of the current directory.
Stat prepare_link_or_rename(Compound& compound, const std::string& new_name) {
  const Stat status =
      compound.saved ? check_new_name(compound.current, new_name) : Stat::nofilehandle;
  if (failed(status)) {
    return status;
  }
  compound.current.file = {compound.current.file.id};
  compound.saved.file = {};
  return to_wire(compound.saved.files
                     ? compound.current.files->resolve(compound.saved.handle, compound.saved.file)
                     : fs::Errc::cross_device);
}

}  // namespace

Task<Stat> create(Compound& compound, const CreateArguments& arguments, CreateResults& results) {
  const std::optional<fs::FileType> type = type_to_create(arguments.type);
  Stat status = check_new_name(compound.current, arguments.name);
  if (failed(status) || !type) {
    co_return failed(status) ? status : Stat::badtype;
  }
  // This much is enough to show that a target is too long.
  const Bytes target = arguments.target.bytes;
  fs::NewFile wanted{.type = *type,
                     .target = std::string(reinterpret_cast<const char*>(target.data()),
                                           std::min<size_t>(target.size(), PATH_MAX)),
                     .device = {arguments.device[0], arguments.device[1]}};
  Created created;
  status = co_await create_file(compound, arguments.name, arguments.attributes, wanted, created);
  if (!failed(status)) {
    results = {created.change, created.attributes_set};
    compound.current = std::move(created.file);
  }
  co_return status;
}

Task<Stat> remove(Compound& compound, const std::string& arguments, ChangeInfo& results) {
  Position& directory = compound.current;
  if (const Stat status = check_new_name(directory, arguments); failed(status)) {
    co_return status;
  }
  directory.file = {directory.file.id};
  fs::Errc status = co_await directory.files->remove(directory.file, arguments);
  if (status == fs::Errc::is_directory) {
    status = co_await directory.files->remove_directory(directory.file, arguments);
  }
  results = Compound::change_info(directory);
  co_return to_wire(status);
}

Task<Stat> rename(Compound& compound, const RenameArguments& arguments, RenameResults& results) {
  Stat status =
      compound.saved && compound.current ? check_name(arguments.from) : Stat::nofilehandle;
  status = failed(status) ? status : prepare_link_or_rename(compound, arguments.to);
  if (failed(status)) {
    co_return status;
  }
  const fs::Errc outcome = co_await compound.current.files->rename(
      compound.saved.file, arguments.from, compound.current.file, arguments.to);
  results = {Compound::change_info(compound.saved), Compound::change_info(compound.current)};
  co_return to_wire(outcome);
}

Task<Stat> link(Compound& compound, const std::string& arguments, ChangeInfo& results) {
  if (const Stat status = prepare_link_or_rename(compound, arguments); failed(status)) {
    co_return status;
  }
  fs::FileRef& file = compound.saved.file;
  const fs::Errc outcome =
      co_await compound.current.files->link(file, compound.current.file, arguments);
  results = Compound::change_info(compound.current);
  const bool is_directory = file.attributes && file.attributes->type == fs::FileType::directory;
  co_return outcome == fs::Errc::not_permitted&& is_directory ? Stat::isdir : to_wire(outcome);
}

}  // namespace rdmarpc::nfs4::serve
