// Takes each NFS call that has no shortcut from its shard to a worker in its export's lane, and
// lets it into the export.
#include "programs/nfs3/server/procedures.h"
#include "programs/nfs3/server/programs.h"

namespace rdmarpc::nfs3 {
namespace {

// The arguments of every procedure begin with a handle.
std::optional<uint64_t> addressed_export(const Call& call) {
  Handle handle;
  xdr::Decoder(call.arguments())(handle);
  return export_id_of(handle);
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
  void add(const Procedure<A, R>& procedure, NfsStat (*serve)(const Request&, const A&, R&)) {
    const auto intent = procedure.idempotent ? Request::Intent::look : Request::Intent::change;
    auto handler = [table = exports, size = transfer_size, intent, serve](Call call) {
      if (!call.on_worker() && take_shortcut(table->shortcuts(), call, size)) {
        return;
      }
      const std::optional<uint64_t> id = addressed_export(call);
      if (id && !call.on_worker()) {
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
      results.status = id ? request.enter(*table, *id, intent) : NfsStat::badhandle;
      if (!failed(results.status)) {
        results.status = serve(request, arguments, results);
      }
      call.reply(results);
    };
    const xdr::Extent bound = procedure.max_results;
    program.add(procedure.number,
                {.handler = std::move(handler),
                 .name = std::string(procedure.name),
                 .max_results = bound.stream + std::min<size_t>(bound.bulk, transfer_size),
                 .idempotent = procedure.idempotent});
  }
};

}  // namespace

Program make_nfs_program(const std::shared_ptr<const ExportTable>& exports,
                         uint32_t transfer_size) {
  Builder builder{exports, transfer_size};
  builder.add(proc::getattr, serve::getattr);
  builder.add(proc::setattr, serve::setattr);
  builder.add(proc::lookup, serve::lookup);
  builder.add(proc::access, serve::access);
  builder.add(proc::readlink, serve::readlink);
  builder.add(proc::read, serve::read);
  builder.add(proc::write, serve::write);
  builder.add(proc::create, serve::create);
  builder.add(proc::mkdir, serve::mkdir);
  builder.add(proc::symlink, serve::symlink);
  builder.add(proc::mknod, serve::mknod);
  builder.add(proc::remove, serve::remove);
  builder.add(proc::rmdir, serve::rmdir);
  builder.add(proc::rename, serve::rename);
  builder.add(proc::link, serve::link);
  builder.add(proc::readdir, serve::readdir);
  builder.add(proc::readdirplus, serve::readdirplus);
  builder.add(proc::fsstat, serve::fsstat);
  builder.add(proc::fsinfo, serve::fsinfo);
  builder.add(proc::pathconf, serve::pathconf);
  builder.add(proc::commit, serve::commit);
  return std::move(builder.program);
}

}  // namespace rdmarpc::nfs3
