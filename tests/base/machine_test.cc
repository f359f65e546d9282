#include "base/machine.h"

#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "svc/options.h"

namespace rdmarpc {
namespace {

struct FakeRoot {
  FakeRoot() { BOOST_REQUIRE(mkdtemp(root.data()) != nullptr); }
  ~FakeRoot() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }

  void write(const std::string& path, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << line << '\n';
  }

  std::string root = (std::filesystem::temp_directory_path() / "machine-XXXXXX").string();
};

BOOST_FIXTURE_TEST_SUITE(machine, FakeRoot)

BOOST_AUTO_TEST_CASE(the_tightest_control_group_counts) {
  const cpu_set_t allowed = allowed_cpus();
  write("/proc/meminfo", "MemTotal:       1048576 kB");
  write("/proc/self/cgroup", "1:name=other:/x\n0::/a/b");
  write("/sys/fs/cgroup/a/b/memory.max", "max");
  write("/sys/fs/cgroup/a/b/cpu.max", "max 100000");
  BOOST_TEST(Machine::read(root).memory == 1U << 30);
  BOOST_TEST(Machine::read(root).cpus == static_cast<unsigned>(CPU_COUNT(&allowed)));

  write("/sys/fs/cgroup/a/memory.max", "5000");
  write("/sys/fs/cgroup/memory.max", "6000");
  write("/sys/fs/cgroup/cpu.max", "50000 100000");
  BOOST_TEST(Machine::read(root).memory == 5000U);
  BOOST_TEST(Machine::read(root).cpus == 1U);
}

BOOST_AUTO_TEST_CASE(nodes_give_those_of_their_cpus_that_are_allowed) {
  write("/sys/devices/system/node/node0/cpulist", "0-2,8");
  write("/sys/devices/system/node/node1/cpulist", "3,9-10");
  write("/sys/devices/system/node/node2/cpulist", "");
  cpu_set_t allowed{};
  for (unsigned cpu = 1; cpu < 10; ++cpu) {
    CPU_SET(cpu, &allowed);
  }
  const auto cpus = [&](const std::vector<unsigned>& nodes) {
    const cpu_set_t set = cpus_of_nodes(nodes, allowed, root);
    std::vector<unsigned> list;
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &set)) {
        list.push_back(cpu);
      }
    }
    return list;
  };
  BOOST_TEST((cpus({0}) == std::vector{1U, 2U, 8U}));
  BOOST_TEST((cpus({0, 1}) == std::vector{1U, 2U, 3U, 8U, 9U}));
  BOOST_TEST(cpus({2, 7}).empty());
}

BOOST_AUTO_TEST_CASE(a_device_may_have_no_node) {
  BOOST_TEST(!node_of_device(root));
  write("/device/numa_node", "-1");
  BOOST_TEST(!node_of_device(root));
  write("/device/numa_node", "3");
  BOOST_TEST(node_of_device(root).value_or(0) == 3U);
}

BOOST_AUTO_TEST_CASE(defaults_grow_with_the_machine_between_their_bounds) {
  const auto sizes = [](unsigned cpus, size_t gibibytes) {
    const svc::DefaultSizes got = svc::default_sizes({cpus, gibibytes << 30});
    return std::vector<size_t>{got.shards, got.workers, got.pool_budget >> 20};
  };
  using Sizes = std::vector<size_t>;
  BOOST_TEST((sizes(1, 0) == Sizes{1, 16, 256}));
  BOOST_TEST((sizes(12, 31) == Sizes{8, 24, 256}));
  BOOST_TEST((sizes(48, 125) == Sizes{24, 96, 1024}));
  BOOST_TEST((sizes(384, 3000) == Sizes{32, 256, 4096}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc
