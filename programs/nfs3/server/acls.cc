#include "programs/nfs3/server/acls.h"

namespace rdmarpc::nfs3 {

Task<NfsStat> serve::getacl(NfsCall& call, const GetaclArguments& arguments,
                            GetaclResults& results) {
  if ((arguments.parts & ~AclLists::all_parts) != 0) {
    co_return to_wire(co_await call.files.fail_with_attributes(call.file, fs::Errc::invalid));
  }
  const fs::Result<fs::Acls> acls = co_await call.files.get_acls(call.file);
  if (!acls || !call.file.attributes) {
    co_return acls ? NfsStat::serverfault : to_wire(acls.error());
  }
  std::optional<AclLists> lists = to_wire(*acls, *call.file.attributes, arguments.parts);
  if (!lists) {
    co_return NfsStat::fbig;
  }
  results.ok = std::move(*lists);
  co_return NfsStat::ok;
}

Task<NfsStat> serve::setacl(NfsCall& call, const SetaclArguments& arguments,
                            SetaclResults& /*results*/) {
  const std::optional<fs::NewAcls> wanted = from_wire(arguments.acls);
  if (!wanted) {
    co_return to_wire(co_await call.files.fail_with_attributes(call.file, fs::Errc::invalid));
  }
  co_return to_wire(co_await call.files.set_acls(call.file, *wanted));
}

}  // namespace rdmarpc::nfs3
