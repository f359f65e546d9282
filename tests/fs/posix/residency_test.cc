// When a file counts as being in memory, so that a shard may read it.
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <boost/test/unit_test.hpp>

#include "fs/posix/open_files/node.h"
#include "tests/programs/nfs3/support.h"

namespace rdmarpc::fs::posix {

BOOST_AUTO_TEST_SUITE(resident_files)

BOOST_AUTO_TEST_CASE(a_changed_file_is_no_longer_taken_to_be_cached) {
  const nfs3::test::Scratch scratch("/dev/shm");
  const std::filesystem::path path = scratch.exported / "file";
  nfs3::test::write_file(path, "content");
  const auto account = std::make_shared<Account>();
  const auto storage =
      std::make_shared<Storage>(std::make_shared<Tree>(scratch.exported), "test", account, account);
  Opened opened{Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC))};
  BOOST_REQUIRE(!failed(stat_of(opened.fd.get(), opened.stat)));
  FileStat stat = opened.stat;
  Node node(std::make_shared<Writeback>(storage), {}, std::move(opened), false);
  BOOST_TEST(!node.is_resident(stat));
  node.check_residency(Residency(node.fd()), node.fd(), stat);
  BOOST_TEST(node.is_resident(stat));
  ++stat.stx_ctime.tv_sec;
  BOOST_TEST(!node.is_resident(stat));
}

BOOST_AUTO_TEST_CASE(a_file_that_is_not_cached_whole_is_left_to_workers) {
  const nfs3::test::Scratch disk;
  const std::filesystem::path sparse = disk.exported / "sparse";
  nfs3::test::write_file(sparse, std::string(20'001, 'x'));
  const Fd fd(::open(sparse.c_str(), O_RDONLY | O_CLOEXEC));
  const Residency residency(fd.get());
  FileStat stat{};
  BOOST_REQUIRE(!failed(stat_of(fd.get(), stat)));
  BOOST_TEST(residency.has_data_in_memory(fd.get(), stat) == residency.has_attributes_in_memory());

  // Older kernels leave the refusal to the read itself. tmpfs has nothing to wait for but swap.
  const bool counts_pages = ::syscall(451, -1, nullptr, nullptr, 0) != 0 && errno != ENOSYS;
  struct sysinfo system{};
  nfs3::test::must(::sysinfo(&system));
  const bool trusted = residency.read_flags() == 0
                           ? system.freeswap == system.totalswap
                           : residency.has_attributes_in_memory() && !counts_pages;
  std::filesystem::resize_file(sparse, 64 << 20);
  BOOST_REQUIRE(!failed(stat_of(fd.get(), stat)));
  BOOST_TEST(residency.has_data_in_memory(fd.get(), stat) == trusted);

  const Fd remote(::open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  BOOST_TEST(!Residency(remote.get()).has_attributes_in_memory());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::posix
