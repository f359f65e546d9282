// The operations on extended attributes (RFC 8276).
#include "programs/nfs4/operations/operations.h"

namespace rdmarpc::nfs4::serve {
namespace {

// The cookie, the count and the eof flag take this much.
constexpr size_t empty_list_size = 16;

Task<Stat> change_xattr(Compound& compound, const fs::NewXattr& wanted, ChangeInfo& results) {
  Position& position = compound.current;
  if (const Stat status = Compound::need_writable(position); failed(status)) {
    co_return status;
  }
  position.file = {position.file.id};
  const fs::Errc status = co_await position.files->set_xattr(position.file, wanted);
  results = Compound::change_info(position);
  co_return status == fs::Errc::too_large ? Stat::xattr2big : to_wire(status);
}

}  // namespace

Task<Stat> getxattr(Compound& compound, const std::string& arguments, std::string& results) {
  Position& position = compound.current;
  if (!position.files) {
    co_return position ? Stat::noxattr : Stat::nofilehandle;
  }
  const fs::Result<std::string> value =
      co_await position.files->get_xattr(position.file, arguments);
  results = *value;
  co_return to_wire(value.error());
}

Task<Stat> setxattr(Compound& compound, const SetxattrArguments& arguments, ChangeInfo& results) {
  using Option = SetxattrArguments::Option;
  if (arguments.option > Option::replace) {
    co_return Stat::inval;
  }
  const fs::NewXattr wanted{arguments.name, arguments.value, arguments.option == Option::create,
                            arguments.option == Option::replace};
  co_return co_await change_xattr(compound, wanted, results);
}

Task<Stat> removexattr(Compound& compound, const std::string& arguments, ChangeInfo& results) {
  const fs::NewXattr wanted{arguments};
  co_return co_await change_xattr(compound, wanted, results);
}

// A cookie is the number of names that have been returned so far.
Task<Stat> listxattrs(Compound& compound, const ListxattrsArguments& arguments,
                      ListxattrsResults& results) {
  Position& position = compound.current;
  fs::Result<std::vector<std::string>> names = std::vector<std::string>();
  if (position.files) {
    names = co_await position.files->list_xattrs(position.file);
  }
  if (!position || !names) {
    co_return position ? to_wire(names.error()) : Stat::nofilehandle;
  }
  if (arguments.cookie > names->size()) {
    co_return Stat::bad_cookie;
  }
  const size_t room = std::min<size_t>(arguments.max_total, compound.room());
  size_t used = empty_list_size;
  for (results.cookie = arguments.cookie; results.cookie < names->size(); ++results.cookie) {
    const std::string& name = (*names)[results.cookie];
    used += xdr::size_of(name);
    if (used > room) {
      break;
    }
    results.names.push_back(name);
  }
  results.eof = results.cookie == names->size();
  co_return results.names.empty() && used > room ? Stat::toosmall : Stat::ok;
}

}  // namespace rdmarpc::nfs4::serve
