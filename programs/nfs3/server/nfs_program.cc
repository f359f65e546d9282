// Decodes each call of NFS and NFSACL, lets it into its export, runs its procedure and answers it.
#include "fs/exports/restricted_handle.h"
#include "programs/nfs3/server/acls.h"
#include "programs/nfs3/server/procedures.h"
#include "programs/nfs3/server/programs.h"

namespace rdmarpc::nfs3 {
namespace {

using Intent = fs::ExportCall::Intent;

// The arguments of every procedure begin with a handle.
Handle first_handle(const Handle& handle) { return handle; }
Handle first_handle(const Where& where) { return where.directory; }
Handle first_handle(const RenameArguments& arguments) { return arguments.from.directory; }

template <class A>
Handle first_handle(const A& arguments) {
  if constexpr (requires { arguments.file; }) {
    return arguments.file;
  } else if constexpr (requires { arguments.where; }) {
    return arguments.where.directory;
  } else {
    return arguments.directory;
  }
}

// The bytes of data or entries that a call asks for.
uint32_t wanted_size(const Range& arguments) { return arguments.count; }
uint32_t wanted_size(const ReaddirArguments& arguments) { return arguments.count; }
uint32_t wanted_size(const ReaddirplusArguments& arguments) { return arguments.maxcount; }

template <class A, class R>
using Serve = Task<NfsStat> (*)(NfsCall&, const A&, R&);

template <class R>
fs::Activity::Operation operation_of(const R& results) {
  fs::Activity::Operation operation;
  // Clients look for names that are not there all the time, and ask what is supported.
  const bool is_probe = (std::same_as<R, LookupResults> && results.status == NfsStat::noent) ||
                        results.status == NfsStat::notsupp;
  if (failed(results.status)) {
    operation.error = is_probe ? "" : status_name(results.status);
    operation.is_out_of_space =
        results.status == NfsStat::nospc || results.status == NfsStat::dquot;
  } else if constexpr (std::same_as<R, ReadResults>) {
    operation.read_bytes = results.ok.count;
  } else if constexpr (std::same_as<R, WriteResults>) {
    operation.written_bytes = results.ok.count;
  }
  return operation;
}

// The handler owns `exports`, and the call keeps its handler alive.
template <class A, class R>
Task<> answer_call(const fs::ExportTable& exports, std::shared_ptr<fs::Activity> activity,
                   Call call, uint32_t transfer_size, Intent intent, Serve<A, R> serve) {
  A arguments{};
  if (!call.decode(arguments)) {
    call.fail(AcceptStat::garbage_args);
    co_return;
  }
  // This is the decoded copy, since on iWARP the client can still change the message.
  const fs::Handle handle = from_wire(first_handle(arguments));
  NfsCall entered{fs::ExportCall(call), transfer_size};
  const auto began_at = std::chrono::steady_clock::now();
  R results;
  const auto reply = [&] {
    if (entered.files.has_export()) {
      fs::Activity::Operation operation = operation_of(results);
      operation.uid = entered.files.reported_uid();
      operation.time = std::chrono::steady_clock::now() - began_at;
      activity->count(entered.files.exported(), handle, operation);
    }
    entered.files.end_changes();
    call.reply(results);
  };
  try {
    fs::Errc status = co_await entered.files.enter(exports, handle, intent);
    status = failed(status) ? status : entered.files.resolve(handle, entered.file);
    results.status = to_wire(status);
    if (!failed(status)) {
      results.status = co_await serve(entered, arguments, results);
      report(entered.file, entered.numbering(), results.always);
    }
    reply();
  } catch (const fs::ExportWithdrawn&) {
    call.move_to_worker(entered.files.storage_domain());
  } catch (const StorageStuck&) {
    results = {};
    results.status = NfsStat::jukebox;
    reply();
  } catch (const Cancelled& cancelled) {
    call.close_connection(cancelled.what());
  }
}

// The arguments may end after the handle. The result is empty if they end before that.
fs::Handle first_handle(xdr::Decoder& arguments) {
  Handle first;
  return arguments(first) ? from_wire(first) : fs::Handle{};
}

uint64_t storage_domain_of(const fs::ExportTable& exports, Bytes arguments) {
  xdr::Decoder decoder(arguments);
  return exports.resolve_volume(first_handle(decoder)).storage_domain();
}

// With `has_name`, the handle is a directory's and a name in it follows.
CallDescription describe_call(const fs::ExportTable& exports, Bytes arguments, bool has_name) {
  xdr::Decoder decoder(arguments);
  const fs::Handle handle = first_handle(decoder);
  CallDescription description = exports.resolve_volume(handle).describe(handle);
  std::string& file = description.file;
  if (xdr::Bounded<std::string, 255> name; has_name && !file.empty() && decoder(name)) {
    file = file == "." ? name.value : file + "/" + name.value;
  }
  return description;
}

template <class A>
constexpr bool starts_with_name =
    std::same_as<A, Where> || std::same_as<A, RenameArguments> ||
    (requires(A arguments) { arguments.where; } && !requires(A arguments) { arguments.file; });

struct Builder {
  const std::shared_ptr<const fs::ExportTable>& exports;
  const std::shared_ptr<fs::Activity>& activity;
  uint32_t transfer_size;
  Program program;

  template <class A, class R>
  void add(const Procedure<A, R>& procedure, Serve<A, R> serve, Intent intent) {
    auto handler = [table = exports, counts = activity, size = transfer_size, intent,
                    serve](Call call) {
      spawn(answer_call(*table, counts, std::move(call), size, intent, serve));
    };
    auto storage_domain = [table = exports](const CallHeader& /*header*/, Bytes arguments) {
      return storage_domain_of(*table, arguments);
    };
    auto describe = [table = exports](const CallHeader& /*header*/, Bytes arguments) {
      return describe_call(*table, arguments, starts_with_name<A>);
    };
    const xdr::Extent bound = procedure.max_results;
    program.add(procedure.number,
                {.handler = std::move(handler),
                 .name = std::string(procedure.name),
                 .max_results = bound.stream + std::min<size_t>(bound.bulk, transfer_size),
                 .idempotent = procedure.idempotent,
                 .retransmits_on_open_connection = true,
                 .caller_expects_reply = true,
                 .storage_domain = std::move(storage_domain),
                 .describe = std::move(describe)});
  }

  /// Limits the reply memory that a call reserves to what the count in its arguments needs.
  template <class A, class R>
  void bound_by_arguments(const Procedure<A, R>& procedure) {
    program.bound_results(procedure, [](const A& arguments) {
      return proc::small + std::min(wanted_size(arguments), max_transfer);
    });
  }
};

}  // namespace

Program make_nfs_program(const std::shared_ptr<const fs::ExportTable>& exports,
                         const std::shared_ptr<fs::Activity>& activity, uint32_t transfer_size) {
  using enum fs::ExportCall::Intent;
  Builder builder{exports, activity, transfer_size, Program("nfs", nfs_program, nfs_version)};
  builder.add(proc::getattr, serve::getattr, read);
  builder.add(proc::setattr, serve::setattr, change);
  builder.add(proc::lookup, serve::lookup, read);
  builder.add(proc::access, serve::access, read);
  builder.add(proc::readlink, serve::readlink, read);
  builder.add(proc::read, serve::read, read);
  builder.add(proc::write, serve::write, change);
  builder.add(proc::create, serve::create, change);
  builder.add(proc::mkdir, serve::mkdir, change);
  builder.add(proc::symlink, serve::symlink, change);
  builder.add(proc::mknod, serve::mknod, change);
  builder.add(proc::remove, serve::remove, change);
  builder.add(proc::rmdir, serve::rmdir, change);
  builder.add(proc::rename, serve::rename, change);
  builder.add(proc::link, serve::link, change);
  builder.add(proc::readdir, serve::readdir, read);
  builder.add(proc::readdirplus, serve::readdirplus, read);
  builder.add(proc::fsstat, serve::fsstat, read);
  builder.add(proc::fsinfo, serve::fsinfo, read);
  builder.add(proc::pathconf, serve::pathconf, read);
  // COMMIT does not count as a change, since data written before an export became read-only must
  // still be flushed.
  builder.add(proc::commit, serve::commit, read);
  // Linux asks for NFSv4 first, and then whether it is on the server's own machine.
  constexpr uint32_t localio_program = 400122;
  builder.program.expect_probes_of(nfs_program).expect_probes_of(localio_program);
  builder.bound_by_arguments(proc::read);
  builder.bound_by_arguments(proc::readdir);
  builder.bound_by_arguments(proc::readdirplus);
  return std::move(builder.program);
}

Program make_acl_program(const std::shared_ptr<const fs::ExportTable>& exports,
                         const std::shared_ptr<fs::Activity>& activity) {
  Builder builder{exports, activity, 0, Program("nfs_acl", acl_program, acl_version)};
  builder.add(proc::getacl, serve::getacl, Intent::read);
  builder.add(proc::setacl, serve::setacl, Intent::change);
  return std::move(builder.program);
}

}  // namespace rdmarpc::nfs3
