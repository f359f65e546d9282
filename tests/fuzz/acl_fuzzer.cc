// The arguments of SETACL: what is accepted is a valid ACL, and GETACL would give the same back.
#include "programs/nfs3/server/acls.h"
#include "tests/fuzz/fuzz.h"

namespace rdmarpc::fuzz {

using namespace nfs3;

void run(Bytes input) {
  SetaclArguments arguments;
  if (!xdr::Decoder(input)(arguments)) {
    return;
  }
  const std::optional<fs::NewAcls> wanted = from_wire(arguments.acls);
  if (!wanted) {
    return;
  }
  require(wanted->access.acl.is_valid() && wanted->defaults.acl.is_valid(), "the ACLs are valid");
  const std::optional<AclLists> lists =
      to_wire({wanted->access.acl, wanted->defaults.acl}, {}, AclLists::all_parts);
  require(lists.has_value(), "what came over the wire fits on it");
  const Buffer reply = encoded(GetaclResults{NfsStat::ok, Attributes{}, *lists});
  require(reply.size() <= proc::getacl.max_results.stream, "a reply is within its bound");
  GetaclResults results;
  require(xdr::Decoder(reply)(results), "a reply can be decoded");
  const std::optional<fs::NewAcls> again = from_wire(results.ok);
  require(again && again->access.acl == wanted->access.acl &&
              again->defaults.acl == wanted->defaults.acl,
          "the ACLs come back unchanged");
}

std::vector<Buffer> seeds() {
  const fs::Acl named{.owner = 7, .users = {{1, 6}, {2, 4}}, .groups = {{3, 5}}, .mask = 7};
  fs::Acl longest = named;
  for (uint32_t uid = 10; longest.users.size() + 5 < max_acl_entries; ++uid) {
    longest.users[uid] = 4;
  }
  std::vector<Buffer> all;
  for (const fs::Acls& acls :
       {fs::Acls{fs::Acl::from_mode(0640)}, fs::Acls{named, named}, fs::Acls{longest, longest}}) {
    all.push_back(encoded(SetaclArguments{{}, to_wire(acls, {}, AclLists::all_parts).value()}));
  }
  return all;
}

}  // namespace rdmarpc::fuzz
