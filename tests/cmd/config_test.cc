#include "cmd/rdmarpcd/config/config.h"

#include <boost/test/unit_test.hpp>

#include "cmd/common/shared_settings.h"
#include "cmd/rdmarpcd/config/blame.h"
#include "cmd/rdmarpcd/config/difference.h"
#include "cmd/rdmarpcd/config/keys.h"

namespace rdmarpc::cmd {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

/// Takes "NAME VALUE" pairs, and checks that each setting prints what it was given.
template <class Row>
void set_pairs(const std::vector<Row>& rows, std::string_view pairs) {
  const std::vector<std::string_view> words = split(pairs, ' ');
  size_t found = 0;
  for (const Setting& row : rows) {
    const auto name = std::ranges::find(words, row.name);
    if (name != words.end()) {
      const std::string value(name[1]);
      row.parse({&value, 1});
      BOOST_TEST(row.print() == value);
      ++found;
    }
  }
  BOOST_TEST(found * 2 == words.size());
}

Origin in_file(const char* line) { return {Origin::Kind::file, line}; }

void give(Config& config, const std::string& name, const Names& words, const Origin& origin) {
  parse_words(Keys(config).at(name), words, origin);
  config.origins[name] = origin;
}

}  // namespace

BOOST_AUTO_TEST_CASE(each_setting_reaches_its_own_field) {
  Config config;
  set_pairs(
      Keys(config).all(),
      "max-payload 1 credits 2 backchannel-credits 3 inline-send 4 inline-receive 5 "
      "send-queue-depth 6 max-chunks 7 max-segments 8 remote-invalidation off "
      "handshake-timeout 9ms stall-timeout 10s idle-timeout 11min spin 12us type-of-service 13 "
      "ack-timeout 14 completion-vectors 1-5 allow ::1/128 shards 16 cpus 1,7 workers 18 "
      "pool-budget 19MiB pool-low-watermark 20 pool-high-watermark 21 accept-backlog 22 "
      "max-connections 23 max-connections-per-address 24 reply-cache-size 25KiB "
      "reply-cache-lifetime 26h shutdown-timeout 27s wait-for-address on state-dir here "
      "open-files 28 index-entries 29 session-linger 30s stuck-timeout 31s "
      "relaxed-ordering off grace-period 32s id-domain example.org named-owners on");
  set_pairs(transport_settings(config.transport, Role::client).settings,
            "crc off mpa-revision 1 memory-windows off");

  // These bindings stop compiling when a field is added: give it a setting, unless it is code.
  const auto [t, allow, shards, cpus, workers, budget, low, high, backlog, connections, per_address,
              cache_size, cache_lifetime, linger, shutdown, authenticators, stuck] =
      config.server_options();
  const auto& [payload, credits, back, send, receive, queue, chunks, segments, invalidation,
               handshake, stall, idle, spin, tos, ack, vectors, crc, mpa, reserved, relaxed, numa,
               windows] = t;
  const auto [wait] = config.listener;
  const auto [state, nfs_payload, open_files, entries] = config.service_options();
  const auto [records, grace, domain, named] = config.version4_options();
  BOOST_CHECK(records == "here" && grace == 32s && domain == "example.org" && named);
  BOOST_CHECK(payload == 1 && credits == 2 && back == 3 && send == 4 && receive == 5);
  BOOST_CHECK(queue == 6 && chunks == 7 && segments == 8 && !invalidation);
  BOOST_CHECK(handshake == 9ms && stall == 10s && idle == 11min && spin == 12us);
  BOOST_CHECK(tos == 13 && ack == 14 && vectors.size() == 5 && crc == false && mpa == 1);
  BOOST_CHECK(!relaxed && numa && !windows);
  BOOST_CHECK(!reserved);  // Only clients have it.
  BOOST_CHECK(allow.size() == 1 && allow == values_of(config.allow) && shards == 16 &&
              cpus.size() == 2 && workers == 18);
  BOOST_CHECK(budget == 19 << 20 && low == 20 && high == 21 && backlog == 22);
  BOOST_CHECK(connections == 23 && per_address == 24 && cache_size == 25 << 10);
  BOOST_CHECK(cache_lifetime == 26h && linger == 30s && shutdown == 27s && stuck == 31s && wait);
  BOOST_CHECK(state == "here" && nfs_payload == 1 && open_files == 28 && entries == 29);
}

BOOST_AUTO_TEST_CASE(exports_take_the_defaults_that_they_do_not_replace) {
  Config config;
  for (const Network& network : Network::loopback()) {
    config.allow.push_back({network});
  }
  config.exports = {{Export::parse("a")}, {Export::parse("b", "rw,root_squash,allow=192.0.2.7")}};
  config.read_only = true;
  config.root_squash = false;
  const auto exports = config.export_options(false);
  BOOST_CHECK(exports[0] == (fs::ExportOptions{"a", Network::loopback(), true, fs::Squash::none}));
  BOOST_CHECK(exports[1] == (fs::ExportOptions{"b", {Network::parse("192.0.2.7")}}));
  BOOST_TEST(config.server_options().allow.size() == 3);
  BOOST_CHECK_THROW(config.export_options(true), InvalidArgument);
}

BOOST_AUTO_TEST_CASE(an_option_that_repeats_a_default_outlasts_a_change_of_that_default) {
  NfsSection section;
  const Export stated = Export::parse("a", "ro,no_root_squash");
  const Export unstated = Export::parse("b", "secure");
  for (const bool open : {false, true}) {
    section.read_only = !open;
    section.root_squash = !open;
    BOOST_TEST(section.with_defaults(stated).read_only);
    BOOST_CHECK(section.with_defaults(stated).squash == fs::Squash::none);
    BOOST_TEST(section.with_defaults(unstated).read_only == !open);
    BOOST_TEST((section.with_defaults(unstated).squash == fs::Squash::none) == open);
  }
}

BOOST_AUTO_TEST_CASE(every_key_can_be_copied_and_compared) {
  Config given;
  give(given, "credits", {"7"}, in_file("f:1"));
  give(given, "route", {"nfs/4", "tcp://192.0.2.1"}, in_file("f:2"));
  give(given, "export", {"a", "ro"}, in_file("f:3"));
  Config copy;
  BOOST_TEST(compare(copy, given).live == Names{"export"});
  BOOST_TEST(compare(copy, given).need_restart == (Names{"route", "credits"}));
  const Keys keys(copy);
  for (const Key& key : keys.all()) {
    keys.take(key.name, Keys(given));
  }
  BOOST_TEST(compare(copy, given).live.empty());
  BOOST_TEST(compare(copy, given).need_restart.empty());
  BOOST_TEST(copy.origin_of("credits").to_string() == "f:1");
  BOOST_TEST(copy.routes.at(0).origin.to_string() == "f:2");
  BOOST_TEST(copy.origin_of("shards").to_string() == "default");
}

BOOST_AUTO_TEST_CASE(a_comparison_goes_by_values_and_not_by_their_text_or_origin) {
  Config before;
  Config after;
  give(before, "pool-budget", {"64M"}, in_file("f:1"));
  give(after, "pool-budget", {"65536 KiB"}, in_file("f:2"));
  give(before, "allow", {"::1"}, in_file("f:2"));
  give(after, "allow", {"::1/128"}, in_file("f:1"));
  // Both lists print as "a b".
  give(before, "export", {"a b"}, {Origin::Kind::rdmarpcctl});
  give(after, "export", {"a"}, in_file("f:3"));
  give(after, "export", {"b"}, in_file("f:4"));
  const Difference difference = compare(before, after);
  BOOST_TEST(difference.live == Names{"export"});
  BOOST_TEST(difference.undone == Names{"export"});
  BOOST_TEST(difference.need_restart.empty());
}

BOOST_AUTO_TEST_CASE(an_error_names_the_first_line_that_causes_it) {
  const auto error_for = [](const Config& config) -> std::string {
    try {
      check_and_blame(
          [](const Config& tried) {
            if (std::ranges::count(values_of(tried.listen), "bad", &Url::host) != 0) {
              throw InvalidArgument("no");
            }
          },
          config);
    } catch (const InvalidArgument& error) {
      return error.what();
    }
    return "none";
  };
  Config config;
  give(config, "credits", {"7"}, in_file("f:1"));
  give(config, "listen", {"tcp://good"}, in_file("f:2"));
  BOOST_TEST(error_for(config) == "none");
  give(config, "listen", {"tcp://bad"}, in_file("f:3"));
  give(config, "listen", {"rdma://bad"}, in_file("f:4"));
  BOOST_TEST(error_for(config) == "f:3: listen: no");
  config.origins["listen"] = {Origin::Kind::command_line};
  BOOST_TEST(error_for(config) == "no");
}

}  // namespace rdmarpc::cmd
