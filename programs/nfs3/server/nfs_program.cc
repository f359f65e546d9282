// Takes each NFS call that has no shortcut from its shard to a worker in its export's lane, and
// lets it into the export.
#include "programs/nfs3/server/procedures.h"
#include "programs/nfs3/server/programs.h"
#include "programs/nfs3/server/restricted_handle.h"

namespace rdmarpc::nfs3 {
namespace {

// The arguments of every procedure begin with a handle.
std::optional<uint64_t> addressed_export(const Call& call) {
  Handle handle;
  xdr::Decoder(call.arguments())(handle);
  return export_id_of_any(handle);
}

const Handle& first_handle(const Where& where) { return where.directory; }
const Handle& first_handle(const RenameArguments& arguments) { return arguments.from.directory; }

template <class A>
const Handle& first_handle(const A& arguments) {
  if constexpr (std::is_same_v<A, Handle>) {
    return arguments;  // NOLINT(bugprone-return-const-ref-from-parameter): it is no temporary
  } else if constexpr (requires { arguments.file; }) {
    return arguments.file;
  } else if constexpr (requires { arguments.where; }) {
    return arguments.where.directory;
  } else {
    return arguments.directory;
  }
}

template <class R>
void restrict_handles(R& results, const Key& key) {
  const auto restrict_any = [&](std::optional<Handle>& handle) {
    if (handle) {
      handle = counterpart_of(*handle, key);
    }
  };
  if constexpr (std::is_same_v<R, LookupResults>) {
    results.ok.handle = counterpart_of(results.ok.handle, key);
  } else if constexpr (std::is_same_v<R, CreateResults>) {
    restrict_any(results.ok.handle);
  } else if constexpr (std::is_same_v<R, ReaddirplusResults>) {
    for (EntryPlus& entry : results.ok.entries.items) {
      restrict_any(entry.handle);
    }
  }
}

void log_refusal(const Request& request) {
  static BoundedLog refusals;
  if (!request.refusal().empty()) {
    refusals(LogLevel::warning, "refused a call from {} to {}: {}",
             request.call().peer().address().to_string(), request.exported().options().path,
             request.refusal());
  }
}

template <class A, class R>
using Serve = NfsStat (*)(const Request&, const A&, R&);

template <class A, class R>
NfsStat enter_and_serve(const ExportTable& exports, Request& request, Request::Intent intent,
                        Serve<A, R> serve, const A& arguments, R& results) {
  // This is the decoded copy, since on iWARP the client can still change the message.
  const Handle& handle = first_handle(arguments);
  const std::optional<uint64_t> id = export_id_of_any(handle);
  if (!id || !request.call().on_worker()) {
    return NfsStat::badhandle;
  }
  const bool restricted = is_restricted(handle);
  if (const NfsStat status = request.enter(exports, *id, intent, !restricted); failed(status)) {
    log_refusal(request);
    return status;
  }
  const NfsStat status = serve(request, arguments, results);
  if (!failed(status) && restricted) {
    restrict_handles(results, request.volume().key());
  }
  return status;
}

bool take_shortcut(Shortcuts& shortcuts, Call& call, uint32_t transfer_size) {
  const uint32_t procedure = call.header().procedure;
  return procedure == proc::getattr.number
             ? shortcuts.getattr(call)
             : procedure == proc::read.number && shortcuts.read(call, transfer_size);
}

struct Builder {
  const std::shared_ptr<const ExportTable>& exports;
  uint32_t transfer_size;
  Program program{"nfs", nfs_program, nfs_version};

  template <class A, class R>
  void add(const Procedure<A, R>& procedure, Serve<A, R> serve, Request::Intent intent) {
    auto handler = [table = exports, size = transfer_size, intent, serve](Call call) {
      if (!call.on_worker() && take_shortcut(table->shortcuts(), call, size)) {
        return;
      }
      if (const auto id = call.on_worker() ? std::nullopt : addressed_export(call)) {
        call.move_to_worker(*id);
        return;
      }
      A arguments{};
      if (!call.decode(arguments)) {
        call.fail(AcceptStat::garbage_args);
        return;
      }
      R results;
      Request request(call, size);
      results.status = enter_and_serve(*table, request, intent, serve, arguments, results);
      call.reply(results);
    };
    const xdr::Extent bound = procedure.max_results;
    program.add(procedure.number,
                {.handler = std::move(handler),
                 .name = std::string(procedure.name),
                 .max_results = bound.stream + std::min<size_t>(bound.bulk, transfer_size),
                 .idempotent = procedure.idempotent,
                 .retransmitted_freely = true});
  }
};

}  // namespace

Program make_nfs_program(const std::shared_ptr<const ExportTable>& exports,
                         uint32_t transfer_size) {
  using enum Request::Intent;
  Builder builder{exports, transfer_size};
  builder.add(proc::getattr, serve::getattr, look);
  builder.add(proc::setattr, serve::setattr, change);
  builder.add(proc::lookup, serve::lookup, look);
  builder.add(proc::access, serve::access, look);
  builder.add(proc::readlink, serve::readlink, look);
  builder.add(proc::read, serve::read, look);
  builder.add(proc::write, serve::write, change);
  builder.add(proc::create, serve::create, change);
  builder.add(proc::mkdir, serve::mkdir, change);
  builder.add(proc::symlink, serve::symlink, change);
  builder.add(proc::mknod, serve::mknod, change);
  builder.add(proc::remove, serve::remove, change);
  builder.add(proc::rmdir, serve::rmdir, change);
  builder.add(proc::rename, serve::rename, change);
  builder.add(proc::link, serve::link, change);
  builder.add(proc::readdir, serve::readdir, look);
  builder.add(proc::readdirplus, serve::readdirplus, look);
  builder.add(proc::fsstat, serve::fsstat, look);
  builder.add(proc::fsinfo, serve::fsinfo, look);
  builder.add(proc::pathconf, serve::pathconf, look);
  // What was written before an export became read-only must still be saved.
  builder.add(proc::commit, serve::commit, look);
  return std::move(builder.program);
}

}  // namespace rdmarpc::nfs3
