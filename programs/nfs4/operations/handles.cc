// The operations that set and give the current filehandle.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/server/navigation.h"

namespace rdmarpc::nfs4::serve {
namespace {

// A SECINFO that succeeds uses up the current filehandle (RFC 8881 2.6.3.1.1.8).
Stat give_flavors(Compound& compound, Stat status, std::vector<SecurityFlavor>& results) {
  if (!failed(status)) {
    results.push_back({static_cast<uint32_t>(AuthFlavor::sys)});
    compound.current = {};
  }
  return status;
}

}  // namespace

Task<Stat> putfh(Compound& compound, const Filehandle& arguments) {
  const Bytes bytes = arguments.value.bytes;
  if (bytes.size() > fs::Handle::max_size) {
    co_return Stat::badhandle;
  }
  fs::Handle handle{.size = static_cast<uint32_t>(bytes.size())};
  std::ranges::copy(bytes, handle.data.begin());
  co_return co_await go_to_handle(compound, handle, compound.current);
}

Task<Stat> putrootfh(Compound& compound) { return go_to_root(compound, compound.current); }

Stat getfh(Compound& compound, Filehandle& results) {
  results.value.bytes = compound.current.handle.bytes();
  return compound.current ? Stat::ok : Stat::nofilehandle;
}

Stat savefh(Compound& compound) {
  compound.saved = compound.current;
  return compound.current ? Stat::ok : Stat::nofilehandle;
}

Stat restorefh(Compound& compound) {
  compound.current = compound.saved;
  // An operation on the other filehandle may have changed this file.
  compound.current.file.attributes.reset();
  return compound.saved ? Stat::ok : Stat::nofilehandle;
}

Task<Stat> lookup(Compound& compound, const std::string& arguments) {
  const Stat status = compound.current ? check_name(arguments) : Stat::nofilehandle;
  if (failed(status)) {
    co_return status;
  }
  co_return co_await go_to_child(compound, compound.current, arguments, compound.current);
}

Task<Stat> lookupp(Compound& compound) {
  if (!compound.current) {
    co_return Stat::nofilehandle;
  }
  co_return co_await go_to_parent(compound, compound.current);
}

Task<Stat> secinfo(Compound& compound, const std::string& arguments,
                   std::vector<SecurityFlavor>& results) {
  const Stat status = co_await lookup(compound, arguments);
  co_return give_flavors(compound, status, results);
}

Task<Stat> secinfo_no_name(Compound& compound, const SecinfoStyle& arguments,
                           std::vector<SecurityFlavor>& results) {
  Stat status = compound.current ? Stat::ok : Stat::nofilehandle;
  if (arguments == SecinfoStyle::parent) {
    status = co_await lookupp(compound);
  }
  co_return give_flavors(compound, arguments > SecinfoStyle::parent ? Stat::inval : status,
                         results);
}

}  // namespace rdmarpc::nfs4::serve
