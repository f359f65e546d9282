// Only the plans are made here. tests/lab/checks/locks.sh has the real rpcbind, lockd and statd.
#include "programs/nlm/registration.h"

#include "base/address.h"
#include "programs/nlm/protocol.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nlm {
namespace {

using Entries = std::vector<RpcbindEntry>;

Entries operator+(Entries first, const Entries& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct WithEntries {
  static Entries at(const std::string& address, uint32_t program, uint32_t version) {
    return {{program, version, "tcp", address}, {program, version, "udp", address}};
  }
  std::string listening() {
    const Url url = others.listen("tcp://127.0.0.1:0");
    return universal_address(Address::parse(url.host, url.port.value()).value());
  }
  RegistrationPlan plan(const Entries& existing) const {
    return plan_registration(existing, wanted, wanted, {Url::parse("tcp://192.0.2.1:2049")});
  }

  Server others{{.shards = 1}};
  const std::string live = listening();
  /// No socket can be bound to an address that the machine does not have.
  const std::string dead = "192.0.2.9.8.1";
  const Entries nlm = at("192.0.2.1.8.1", nlm_program, 4);
  const Entries nsm = at("192.0.2.1.8.1", nsm_program, 1);
  const Entries wanted = nlm + nsm;
  const Entries lockd_3 = at(live, nlm_program, 3);
  const Entries lockd_4 = at(live, nlm_program, 4);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(registration, WithEntries)

BOOST_AUTO_TEST_CASE(dead_entries_are_replaced_and_right_ones_left) {
  const Entries old = at(dead, nlm_program, 4) + at(dead, nsm_program, 1);
  const RegistrationPlan first = plan(old + at(dead, nfs3::nfs_program, 3));
  BOOST_TEST((first.unset == old && first.set == wanted && first.obstacle.empty()));
  const RegistrationPlan second = plan(wanted + at("192.0.2.1.8.1", nfs3::nfs_program, 3));
  BOOST_TEST((second.unset.empty() && second.set.empty() && second.host_monitor.empty()));
}

BOOST_AUTO_TEST_CASE(a_lockd_without_an_nfs_server_gives_way_and_a_statd_does_not) {
  const RegistrationPlan made = plan(lockd_3 + lockd_4 + at(live, nsm_program, 1));
  BOOST_TEST((made.unset == lockd_4 && made.set == nlm && made.displaces_lockd));
  BOOST_TEST(made.host_monitor == live);
}

BOOST_AUTO_TEST_CASE(another_server_keeps_its_entries_and_lockd_gets_its_own_back) {
  const RegistrationPlan beside_nlm = plan(lockd_4);
  BOOST_TEST((beside_nlm.unset.empty() && beside_nlm.set.empty()));
  BOOST_TEST(beside_nlm.obstacle.starts_with("another server has the lock manager"));
  const RegistrationPlan beside_nfs = plan(wanted + lockd_3 + at(live, nfs3::nfs_program, 3));
  BOOST_TEST((beside_nfs.unset == wanted && beside_nfs.set == lockd_4));
  BOOST_TEST(beside_nfs.obstacle.starts_with("another server has NFS"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nlm
