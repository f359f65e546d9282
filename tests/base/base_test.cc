#include <boost/test/unit_test.hpp>

#include "base/address.h"
#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc {

BOOST_AUTO_TEST_CASE(urls_round_trip) {
  for (const char* text : {"rdma://host", "rdma+tcp://127.0.0.1:0", "tcp://[::1]:2049/a b/c"}) {
    BOOST_TEST(Url::parse(text).to_string() == text);
  }
  const Url url = Url::parse("TCP://[::1]:2049/srv");
  BOOST_TEST(url.scheme == "tcp");
  BOOST_TEST(url.host == "::1");
  BOOST_TEST(url.port.value() == 2049);
  BOOST_TEST(url.path == "/srv");
}

BOOST_AUTO_TEST_CASE(bad_urls_are_refused) {
  for (const char* text : {"", "host", "://host", "tcp://", "tcp://:1", "tcp://::1", "tcp://[::1",
                           "tcp://[x]", "tcp://[::1]1", "tcp://h:", "tcp://h:65536", "tcp://h:-1",
                           "tcp://h:1x", "tcp://a b", "tcp://me@h"}) {
    BOOST_CHECK_THROW(Url::parse(text), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(networks_match_by_prefix_and_family) {
  const auto in = [](const char* network, const char* host) {
    return Network::parse(network).contains(Address::parse(host).value());
  };
  BOOST_TEST(in("192.0.2.0/25", "192.0.2.127"));
  BOOST_TEST(!in("192.0.2.0/25", "192.0.2.128"));
  BOOST_TEST(in("192.0.2.1", "::ffff:192.0.2.1"));
  BOOST_TEST(in("0.0.0.0/0", "198.51.100.1"));
  BOOST_TEST(!in("0.0.0.0/0", "::1"));
  BOOST_TEST(!in("::/0", "127.0.0.1"));
  BOOST_TEST(in("2001:db8::/33", "2001:db8:7fff::1"));
  BOOST_TEST(!in("2001:db8::/33", "2001:db8:8000::1"));
  for (const char* text : {"", "host", "192.0.2.0/33", "192.0.2.0/", "::/129", "192.0.2/24"}) {
    BOOST_CHECK_THROW(Network::parse(text), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(an_address_does_not_end_at_a_nul) {
  using namespace std::string_view_literals;
  BOOST_TEST(!Address::parse("192.0.2.1\0x"sv).has_value());
  BOOST_TEST(!Address::parse("::1\0x"sv).has_value());
  BOOST_CHECK_THROW(Network::parse("192.0.2.0\0x/24"sv), InvalidArgument);
}

BOOST_AUTO_TEST_CASE(a_wildcard_shares_its_port_within_its_family) {
  const auto at = [](const char* host, uint16_t port) {
    return Address::parse(host, port).value();
  };
  BOOST_TEST(share_a_port(at("192.0.2.1", 1), at("192.0.2.1", 1)));
  BOOST_TEST(share_a_port(at("0.0.0.0", 1), at("192.0.2.1", 1)));
  BOOST_TEST(share_a_port(at("::1", 1), at("::", 1)));
  BOOST_TEST(!share_a_port(at("192.0.2.1", 1), at("192.0.2.2", 1)));
  BOOST_TEST(!share_a_port(at("0.0.0.0", 1), at("192.0.2.1", 2)));
  BOOST_TEST(!share_a_port(at("::", 1), at("192.0.2.1", 1)));
}

BOOST_AUTO_TEST_CASE(the_log_is_escaped_and_bounded) {
  std::vector<std::string> lines;
  set_log_sink([&](LogLevel, std::string_view line) { lines.emplace_back(line); });
  BoundedLog bounded;
  bounded(LogLevel::info, "below the level");
  for (int i = 0; i < 100; ++i) {
    bounded(LogLevel::warning, "from {}", "a\npeer \xff \x9b \xc2\x9b é");
  }
  set_log_sink({});
  BOOST_REQUIRE(lines.size() == 10);
  BOOST_TEST(lines[0] == R"(from a\x0apeer \xff \x9b \xc2\x9b é)");
}

}  // namespace rdmarpc
