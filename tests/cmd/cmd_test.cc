// The parts of the commands that running them cannot show. The scripts beside this run them.
#include <boost/algorithm/string/erase.hpp>
#include <boost/test/unit_test.hpp>
#include <mutex>

#include "cmd/common/setting.h"
#include "cmd/rdmarpc/load.h"
#include "cmd/rdmarpc/progress_bar.h"
#include "cmd/rdmarpcd/export_options.h"
#include "programs/echo/echo.h"

namespace rdmarpc::cmd {
namespace {

using namespace std::chrono_literals;

void check_has(const std::string& text, const char* part) {
  BOOST_TEST(text.find(part) != std::string::npos, "'" << part << "' is not in: " << text);
}

}  // namespace

BOOST_AUTO_TEST_CASE(sizes_are_read_as_people_write_them) {
  for (const char* text : {"67108864", "64M", "64m", "64MiB", "64 MB", "65536k", "0.0625GiB"}) {
    BOOST_TEST(parse_size(text, SIZE_MAX) == 64U << 20);
  }
  for (const char* text : {"", "M", "-1", "1e3", "1..5K", "0.5", "64Mb/s", "1,024", "nan", "4G"}) {
    BOOST_CHECK_THROW(parse_size(text, UINT32_MAX), InvalidArgument);
  }
  BOOST_CHECK_THROW(parse_size("99999999999999999999T", SIZE_MAX), InvalidArgument);
  BOOST_TEST(print_size(1536) == "1536");
}

BOOST_AUTO_TEST_CASE(durations_need_a_unit_and_are_never_rounded_away) {
  for (const char* text : {"90s", "1.5min", "1.5m", "90000ms", "90 sec", "0.025h"}) {
    BOOST_TEST(parse_duration(text, 1ms).count() == 90'000'000);
  }
  BOOST_TEST(parse_duration("0", 1ms).count() == 0);
  for (const char* text : {"", "30", "s", "-1s", "100us", "0.0001us", "366d", "1m30s"}) {
    BOOST_CHECK_THROW(parse_duration(text, 1ms), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(lists_keep_their_order) {
  BOOST_TEST(parse_list("8,0-2,2") == (std::vector<unsigned>{8, 0, 1, 2, 2}));
  BOOST_TEST(print_list({8, 0, 1, 2, 2}) == "8,0-2,2");
  for (const char* text : {",", "1,", "-1", "1-", "2-1", "1-2-3", "a", "0-4294967295"}) {
    BOOST_CHECK_THROW(parse_list(text), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(export_options_round_trip) {
  const std::string text =
      "ro,all_squash,anonuid=1,anongid=2,secure,mountpoint,fsid=3,manage_gids,force_index,"
      "allow=192.0.2.0/24,allow=2001:db8::/32";
  fs::ExportOptions options;
  apply_export_options(text + ",root_squash,ro,fsid=3", options);
  const std::vector allow{Network::parse("192.0.2.0/24"), Network::parse("2001:db8::/32")};
  BOOST_CHECK(options == (fs::ExportOptions{"", allow, true, fs::Squash::all, 1, 2, true, true,
                                            true, 3, true}));
  std::string in_effect = boost::erase_first_copy(text, "manage_gids,");
  if (!fs::acts_as_callers()) {
    boost::erase_first(in_effect, "anonuid=1,anongid=2,");
    boost::erase_first(in_effect, "force_index,");
  }
  BOOST_TEST(print_export_options(options) == in_effect);
  for (const char* bad : {"ro,", "ro=0", "fsid", "allow=", "anonuid=4294967295", "ro secure"}) {
    BOOST_CHECK_THROW(apply_export_options(bad, options), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(a_ram_disks_options_round_trip) {
  fs::ExportOptions options;
  apply_export_options("backend=memory,size=1GiB", options);
  BOOST_CHECK(options.backend == fs::BackendKind::memory && options.size == 1U << 30);
  fs::ExportOptions again;
  apply_export_options(print_export_options(options), again);
  BOOST_CHECK(again.backend == options.backend && again.size == options.size);
  for (const char* bad : {"backend=tape", "backend=", "size=big", "backend=memory,backend=posix"}) {
    BOOST_CHECK_THROW(apply_export_options(bad, options), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(export_options_that_contradict_are_refused) {
  for (const char* text : {"ro,allow=192.0.2.1,rw,allow=192.0.2.2", "rw,ro", "secure,insecure",
                           "no_root_squash,root_squash", "all_squash,no_root_squash",
                           "anonuid=1,anonuid=2", "anongid=1,ro,anongid=2", "fsid=1,fsid=2"}) {
    fs::ExportOptions options;
    BOOST_CHECK_EXCEPTION(
        apply_export_options(text, options), InvalidArgument, [](const auto& error) {
          return std::string_view(error.what()).find("contradicts") != std::string_view::npos;
        });
  }
}

BOOST_AUTO_TEST_CASE(a_hint_mends_the_spelling_and_never_changes_the_meaning) {
  const std::vector<std::string_view> names{
      "ro",       "rw",       "root_squash", "no_root_squash", "all_squash", "secure",
      "insecure", "anonuid=", "anongid=",    "mountpoint",     "allow="};
  const auto hint = [&](std::string_view word) { return nearest(word, names).value_or(""); };
  BOOST_TEST(hint("RO") == "ro");
  BOOST_TEST(hint("no-root-squash") == "no_root_squash");
  BOOST_TEST(hint("al_squash") == "all_squash");
  BOOST_TEST(hint("secrue") == "secure");
  BOOST_TEST(hint("alow=192.0.2.1") == "allow=");
  BOOST_TEST(hint("anonuid") == "anonuid=");
  for (const char* word : {"no_acl",
                           "no_all_squash",
                           "no_subtree_check",
                           "sync",
                           "async",
                           "nohide",
                           "crossmnt",
                           "insecure_locks",
                           "secure_locks",
                           "sec=sys",
                           "rx",
                           "r",
                           "",
                           "nosecure",
                           "asecure",
                           "anonid=1",
                           "no_root",
                           "all",
                           "mp",
                           "nosuid",
                           "insecure=no",
                           "ro=false",
                           "rw=192.0.2.1",
                           "al_squash=0"}) {
    BOOST_TEST(hint(word) == "", word << " gets " << hint(word));
  }
}

BOOST_AUTO_TEST_CASE(the_progress_line_fits_any_terminal) {
  BOOST_TEST(progress_line(1 << 20, 4 << 20, 32s, 63) ==
             "[==      ]  25%  1 MiB of 4 MiB  32 KiB/s  1:36");
  BOOST_TEST(progress_line(0, 0, 0s, 40) == "100%  0 B of 0 B");
  for (size_t columns = 0; columns < 200; ++columns) {
    BOOST_TEST(progress_line(1, UINT64_MAX, 1h, columns).size() <= columns);
  }
}

BOOST_AUTO_TEST_CASE(a_load_notices_wrong_data_in_its_first_calls) {
  Program liar = echo::program();
  liar.add(echo::read, [](Call& call, const echo::ReadArguments& arguments) {
    const std::span<std::byte> data = call.buffer(arguments.size);
    echo::fill_pattern(data, arguments.seed.value_or(0));
    data.back() ^= std::byte{1};
    return xdr::Bulk{data};
  });
  liar.add(echo::write, [](const echo::WriteArguments& arguments) {
    return echo::WriteResults{static_cast<uint32_t>(arguments.data.bytes.size()), !arguments.seed};
  });
  Server server({.shards = 1});
  server.add(std::move(liar));
  const std::string url = server.listen("rdma+tcp://127.0.0.1:0").to_string();
  for (const Operation operation : {Operation::read, Operation::write}) {
    for (const unsigned depth : {1, 4}) {
      for (const bool verify : {false, true}) {
        const Measurement result =
            run_load({operation, 10'001, depth, 2, 10ms, verify}, url, {}, 60s);
        BOOST_TEST(result.errors == 2 * depth);
        BOOST_TEST(result.latency.count() == 0);
        check_has(result.first_error, "not what was sent");
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_load_checks_one_call_in_128_or_all) {
  // Each call's seed. The data goes wrong after the 200th call.
  std::mutex mutex;
  std::vector<std::optional<uint64_t>> seeds;
  const auto is_sound = [&](std::optional<uint64_t> seed) {
    const std::lock_guard lock(mutex);
    seeds.push_back(seed);
    return seeds.size() <= 200;
  };
  Program failing = echo::program();
  failing.add(echo::read, [&](Call& call, const echo::ReadArguments& arguments) {
    const std::span<std::byte> data = call.buffer(arguments.size);
    echo::fill_pattern(data, arguments.seed.value_or(0) + (is_sound(arguments.seed) ? 0 : 1));
    return xdr::Bulk{data};
  });
  failing.add(echo::write, [&](const echo::WriteArguments& arguments) {
    const auto& [data, seed] = arguments;
    const bool sound = is_sound(seed);
    return echo::WriteResults{static_cast<uint32_t>(data.bytes.size()),
                              !seed || (sound && echo::is_pattern(data.bytes, *seed))};
  });
  Server server({.shards = 1});
  server.add(std::move(failing));
  const std::string url = server.listen("rdma+tcp://127.0.0.1:0").to_string();
  for (const Operation operation : {Operation::read, Operation::write}) {
    for (const bool verify : {false, true}) {
      const Measurement result = run_load({operation, 101, 1, 1, 20s, verify}, url, {}, 60s);
      BOOST_TEST(result.errors == 1);
      const std::lock_guard lock(mutex);
      BOOST_REQUIRE_EQUAL(seeds.size(), verify ? 201U : 257U);
      for (size_t i = 0; i < seeds.size(); ++i) {
        BOOST_TEST(seeds[i].has_value() == (verify || i % 128 == 0));
      }
      BOOST_CHECK(seeds[0] != seeds[128]);
      seeds.clear();
    }
  }
}

}  // namespace rdmarpc::cmd
