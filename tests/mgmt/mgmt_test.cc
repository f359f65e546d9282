#include <sys/wait.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <random>

#include "base/log.h"
#include "cmd/rdmarpcctl/table.h"
#include "mgmt/statistics.h"
#include "mgmt/text.h"
#include "rdmarpc/admin.h"
#include "rdmarpc/error.h"

namespace rdmarpc::mgmt {
namespace {

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_may_destroy_an_admin) {
  std::string folder = std::filesystem::temp_directory_path() / "admin-XXXXXX";
  BOOST_REQUIRE(mkdtemp(folder.data()) != nullptr);
  const std::string path = folder + "/admin.sock";
  Server server;
  std::optional<Admin> admin(std::in_place, server, AdminOptions{.address = "unix:" + path});
  const pid_t child = fork();
  if (child == 0) {
    signal(SIGALRM, SIG_DFL);
    alarm(20);
    admin.reset();
    _exit(0);
  }
  int status = -1;
  BOOST_TEST((waitpid(child, &status, 0) == child && status == 0));
  BOOST_TEST(std::filesystem::exists(path));
  admin.reset();
  std::filesystem::remove_all(folder);
}

BOOST_AUTO_TEST_CASE(only_plain_utf8_is_printable) {
  BOOST_TEST(escaped("/srv/données 数据 😀") == "/srv/données 数据 😀");
  BOOST_TEST(escaped("a\n\x1b[2J\\\x7f") == R"(a\x0a\x1b[2J\x5c\x7f)");
  // A C1 control, a right-to-left override, and a line separator.
  BOOST_TEST(escaped(unescaped(R"(\xc2\x9b\xe2\x80\xae\xe2\x80\xa8)")) ==
             R"(\xc2\x9b\xe2\x80\xae\xe2\x80\xa8)");
  // Latin-1, overlong, a surrogate, beyond Unicode, and cut short.
  for (const std::string text : {R"(\xe9t\xe9)", R"(\xc0\xaf)", R"(\xe0\x80\xaf)",
                                 R"(\xed\xa0\x80)", R"(\xf4\x90\x80\x80)", R"(\xe6\x95)"}) {
    BOOST_TEST(escaped(unescaped(text)) == text);
  }
}

BOOST_AUTO_TEST_CASE(any_path_survives_escaping) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string raw(random() % 12, ' ');
    for (char& c : raw) {
      c = static_cast<char>(1 + random() % 255);
    }
    const std::string text = escaped(raw);
    BOOST_REQUIRE(unescaped(text) == raw);
    BOOST_REQUIRE(printable_message(text) == text);
  }
  for (const char* bad : {"\\", "a\\x4", "\\n12", "\\x4g", "\\x-1", "a\\x00"}) {
    BOOST_CHECK_THROW(unescaped(bad), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(percentiles_forget_what_came_before_the_baseline) {
  Tally tally;
  BOOST_TEST(tally.latency.percentile_us(99) == 0);
  BOOST_TEST(tally.mean_us() == 0);
  for (; tally.calls < 5000; ++tally.calls) {
    tally.latency.add(std::chrono::seconds(1));
  }
  const Tally baseline = tally;
  for (int us = 1; us <= 1000; ++us, ++tally.calls) {
    tally.latency.add(std::chrono::microseconds(us));
  }
  BOOST_TEST(tally.latency.percentile_us(50) == 1e6, boost::test_tools::tolerance(0.25));
  tally -= baseline;
  BOOST_TEST(tally.mean_us() == 500.5);
  for (const double percent : {1.0, 50.0, 90.0, 99.0, 99.9}) {
    BOOST_TEST(tally.latency.percentile_us(percent) == 10 * percent,
               boost::test_tools::tolerance(0.05));
  }
}

BOOST_AUTO_TEST_CASE(tables_align_what_a_terminal_shows) {
  cmd::Table table({"NAME", ">N", "NOTE"});
  BOOST_TEST(table.text("none") == "none\n");
  table.add({"é", "100", ""});
  table.add({"数据库", "7", "a\nb"});
  BOOST_TEST(table.text("none") ==
             "NAME      N  NOTE\n"
             "é       100  -\n"
             "数据库    7  a\\x0ab\n");
}

BOOST_AUTO_TEST_CASE(units_change_before_a_fourth_digit) {
  const std::vector<std::pair<double, std::string>> times{
      {850e-9, "850 ns"}, {12.34e-6, "12.3 us"}, {999.9e-6, "1.00 ms"}, {7.891, "7.89 s"},
      {723, "12min 03s"}, {18420, "5h 07min"},   {273600, "3d 04h"}};
  for (const auto& [seconds, text] : times) {
    BOOST_TEST(cmd::time_text(seconds) == text);
  }
  const std::vector<std::pair<double, std::string>> rates{
      {0, "0"}, {2.5, "2.5"}, {987, "987"}, {999.9, "1.00k"}, {4.56e6, "4.56M"}};
  for (const auto& [rate, text] : rates) {
    BOOST_TEST(cmd::rate_text(rate) == text);
  }
}

}  // namespace
}  // namespace rdmarpc::mgmt
