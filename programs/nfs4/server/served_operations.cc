#include "programs/nfs4/server/served_operations.h"

#include <climits>

#include "programs/nfs4/operations/operations.h"

namespace rdmarpc::nfs4 {
namespace {

using Kind = ServedOperation::Kind;

constexpr size_t base_results_size = 192;
// The names of an owner and a group may take half of this.
constexpr size_t attribute_results = 1024;
constexpr size_t acl_results = 64 << 10;

template <class A>
size_t results_bound(uint32_t number, const A& arguments) {
  if constexpr (std::same_as<A, ReadArguments>) {
    return arguments.count;
  } else if constexpr (std::same_as<A, ReaddirArguments> || std::same_as<A, ListxattrsArguments>) {
    return std::min<size_t>(arguments.max_total, serve::max_listing);
  } else if constexpr (std::same_as<A, Bitmap>) {
    return attribute_results + (arguments.has(Attribute::acl) ? acl_results : 0);
  } else if constexpr (std::same_as<A, std::vector<Stateid>>) {
    return 4 * arguments.size();
  } else {
    return number == op::readlink.number   ? PATH_MAX
           : number == op::getxattr.number ? fs::max_xattr_value
                                           : 0;
  }
}

template <class R>
void append_results(EncodedResults& out, const R& results) {
  if constexpr (std::same_as<R, ReadResults>) {
    out.append(results.eof);
    out.append_bulk(results.data.bytes);
  } else if constexpr (std::same_as<R, xdr::Bulk>) {
    out.append_bulk(results.bytes);
  } else if constexpr (!std::same_as<R, xdr::Void>) {
    out.append(results);
  }
}

// An operation has no parameter for arguments or results that are void.
template <auto Serve, class A, class R>
auto invoke_operation(Compound& compound, const A& arguments, R& results) {
  if constexpr (std::same_as<A, xdr::Void> && std::same_as<R, xdr::Void>) {
    return Serve(compound);
  } else if constexpr (std::same_as<A, xdr::Void>) {
    return Serve(compound, results);
  } else if constexpr (std::same_as<R, xdr::Void>) {
    return Serve(compound, arguments);
  } else {
    return Serve(compound, arguments, results);
  }
}

template <uint32_t Number, auto Serve, class A, class R>
Task<Stat> run_operation(Compound& compound, xdr::Decoder& decoder) {
  A arguments{};
  R results{};
  if (!decoder(arguments)) {
    co_return Stat::badxdr;
  }
  compound.rest = decoder.rest();
  Stat status = Stat::ok;
  if constexpr (std::same_as<decltype(invoke_operation<Serve>(compound, arguments, results)),
                             Stat>) {
    status = invoke_operation<Serve>(compound, arguments, results);
  } else {
    status = co_await invoke_operation<Serve>(compound, arguments, results);
  }
  if (!failed(status)) {
    compound.results.begin(Number, status);
    append_results(compound.results, results);
  } else if constexpr (std::same_as<R, LockResults> || std::same_as<R, TestLockResults>) {
    if (status == Stat::denied) {
      compound.results.begin(Number, status);
      compound.results.append(results.denied);
    }
  }
  co_return status;
}

struct OperationTable {
  template <const auto& Which, auto Serve>
  void add(Kind kind) {
    [&]<class A, class R>(const Operation<A, R>& /*types*/) {
      entries.at(Which.number) = {
          Which.name, kind, run_operation<Which.number, Serve, A, R>, [](xdr::Decoder& decoder) {
            A arguments{};
            decoder(arguments);
            return base_results_size + results_bound(Which.number, arguments);
          }};
    }(Which);
  }

  OperationTable();

  std::array<ServedOperation, operation_limit> entries{};
};

OperationTable::OperationTable() {
  for_each_operation([&](const auto& known) { entries.at(known.number).name = known.name; });

  add<op::bind_conn_to_session, serve::bind_conn_to_session>(Kind::sessionless);
  add<op::create_session, serve::create_session>(Kind::sessionless);
  add<op::destroy_clientid, serve::destroy_clientid>(Kind::sessionless);
  add<op::destroy_session, serve::destroy_session>(Kind::sessionless);
  add<op::exchange_id, serve::exchange_id>(Kind::sessionless);

  add<op::access, serve::access>(Kind::idempotent);
  add<op::commit, serve::commit>(Kind::idempotent);
  add<op::getattr, serve::getattr>(Kind::idempotent);
  add<op::getfh, serve::getfh>(Kind::idempotent);
  add<op::getxattr, serve::getxattr>(Kind::idempotent);
  add<op::listxattrs, serve::listxattrs>(Kind::idempotent);
  add<op::lockt, serve::lockt>(Kind::idempotent);
  add<op::lookup, serve::lookup>(Kind::idempotent);
  add<op::lookupp, serve::lookupp>(Kind::idempotent);
  add<op::nverify, serve::nverify>(Kind::idempotent);
  add<op::putfh, serve::putfh>(Kind::idempotent);
  add<op::putpubfh, serve::putrootfh>(Kind::idempotent);
  add<op::putrootfh, serve::putrootfh>(Kind::idempotent);
  add<op::read, serve::read>(Kind::idempotent);
  add<op::readdir, serve::readdir>(Kind::idempotent);
  add<op::readlink, serve::readlink>(Kind::idempotent);
  add<op::restorefh, serve::restorefh>(Kind::idempotent);
  add<op::savefh, serve::savefh>(Kind::idempotent);
  add<op::secinfo, serve::secinfo>(Kind::idempotent);
  add<op::secinfo_no_name, serve::secinfo_no_name>(Kind::idempotent);
  add<op::seek, serve::seek>(Kind::idempotent);
  add<op::sequence, serve::sequence>(Kind::idempotent);
  add<op::set_ssv, serve::set_ssv>(Kind::idempotent);
  add<op::test_stateid, serve::test_stateid>(Kind::idempotent);
  add<op::verify, serve::verify>(Kind::idempotent);

  add<op::allocate, serve::allocate>(Kind::changes);
  add<op::backchannel_ctl, serve::backchannel_ctl>(Kind::changes);
  add<op::clone, serve::clone>(Kind::changes);
  add<op::close, serve::close>(Kind::changes);
  add<op::copy, serve::copy>(Kind::changes);
  add<op::create, serve::create>(Kind::changes);
  add<op::deallocate, serve::deallocate>(Kind::changes);
  add<op::delegreturn, serve::delegreturn>(Kind::changes);
  add<op::free_stateid, serve::free_stateid>(Kind::changes);
  add<op::link, serve::link>(Kind::changes);
  add<op::lock, serve::lock>(Kind::changes);
  add<op::locku, serve::locku>(Kind::changes);
  add<op::open, serve::open>(Kind::changes);
  add<op::open_downgrade, serve::open_downgrade>(Kind::changes);
  add<op::reclaim_complete, serve::reclaim_complete>(Kind::changes);
  add<op::remove, serve::remove>(Kind::changes);
  add<op::removexattr, serve::removexattr>(Kind::changes);
  add<op::rename, serve::rename>(Kind::changes);
  add<op::setattr, serve::setattr>(Kind::changes);
  add<op::setxattr, serve::setxattr>(Kind::changes);
  add<op::write, serve::write>(Kind::changes);
}

}  // namespace

const ServedOperation* find_operation(uint32_t number, uint32_t minor_version) {
  static const OperationTable table;
  const uint32_t limit = minor_version < 2 ? op::reclaim_complete.number + 1 : operation_limit;
  return number >= op::access.number && number < limit ? &table.entries.at(number) : nullptr;
}

}  // namespace rdmarpc::nfs4
