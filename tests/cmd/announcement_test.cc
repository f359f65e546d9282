#include "cmd/rdmarpcd/announcement.h"

#include <boost/test/unit_test.hpp>

#include "cmd/common/units.h"
#include "cmd/rdmarpcd/export_options.h"

namespace rdmarpc::cmd {
namespace {

using Exports = std::vector<fs::ExportOptions>;

std::string announce(std::string_view listeners, const Exports& exports, const char* why_no_locks,
                     const char* why_no_version4) {
  std::vector<Url> urls;
  for (const std::string_view url : split(listeners, ' ')) {
    urls.push_back(Url::parse(url));
  }
  std::vector<Address> local;
  for (const char* host : {"127.0.0.1", "192.0.2.1", "198.51.100.1", "2001:db8::1"}) {
    local.push_back(Address::parse(host).value());
  }
  return announcement(urls, exports, local,
                      {[&](const Address&) { return why_no_locks; }, why_no_version4});
}

/// Announces one export of a daemon that has only version 3.
std::string announce(std::string_view listeners, const std::string& path, const char* allow,
                     const char* why_no_locks = "") {
  return announce(listeners, {{.path = path, .allow = {Network::parse(allow)}}}, why_no_locks,
                  "it is off");
}

/// `table` is "PATH OPTIONS PATH OPTIONS...". Returns what is said of the last export for the
/// first listener.
std::string announce_last(const std::string& listener, std::string_view table) {
  const std::vector<std::string_view> words = split(table, ' ');
  Exports exports;
  for (size_t index = 0; index < words.size(); index += 2) {
    exports.push_back({.path = std::string(words[index])});
    apply_export_options(words.at(index + 1), exports.back());
  }
  const std::string text = announce(listener + " tcp://0.0.0.0:9", exports, "", "");
  const size_t start = text.rfind("exporting ");
  return text.substr(start, text.find(" /mnt\n", start) - start) + '\n';
}

void check_says(const std::string& text, const std::string& part) {
  BOOST_TEST(text.find(part) != std::string::npos, "'" << part << "' is not in: " << text);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(mount_lines)

BOOST_AUTO_TEST_CASE(mount_commands_name_an_address_that_clients_reach) {
  const char* const wildcards = "rdma://0.0.0.0:1 tcp://0.0.0.0:2";
  check_says(announce(wildcards, "/d", "198.51.100.0/24"), "mountport=2 198.51.100.1:/d ");
  check_says(announce(wildcards, "/d", "203.0.113.0/24"), " 192.0.2.1:/d ");
  check_says(announce(wildcards, "/d", "0.0.0.0/0"), " 192.0.2.1:/d ");
  check_says(announce(wildcards, "/d", "127.0.0.0/8"), " 127.0.0.1:/d ");
  check_says(announce("rdma://[::]:1 tcp://192.0.2.1:2 tcp://[::]:3", "/d", "::/0"),
             "proto=rdma6,port=1,mountproto=tcp6,mountport=3 '[2001:db8::1]:/d' ");
  check_says(announce("rdma://[::]:1 tcp://192.0.2.1:2", "/d", "::/0"),
             "add --listen tcp://[2001:db8::1]\n");
  check_says(announce("rdma://192.0.2.1:1", "/d", "0.0.0.0/0"), "add --listen tcp://192.0.2.1\n");
  check_says(announce("tcp://127.0.0.1:1", "/d", "192.0.2.0/24"), "no listener is where");
}

BOOST_AUTO_TEST_CASE(no_mount_command_is_given_without_locks) {
  const std::string text = announce("tcp://192.0.2.1:2", "/d", "192.0.2.2", "a cause; a fix");
  check_says(text,
             "at 192.0.2.1:2, no mount line, since locks cannot be offered: a cause; a fix\n");
  BOOST_TEST(text.find("/mnt") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(mount_commands_quote_any_path) {
  const char* const listener = "tcp://192.0.2.1:2";
  check_says(announce(listener, "/a $b", "192.0.2.2"), " '192.0.2.1:/a $b' /mnt\n");
  check_says(announce(listener, "/a'\\\n", "192.0.2.2"), " $'192.0.2.1:/a\\x27\\x5c\\x0a' /mnt\n");
  check_says(announce(listener, "/a b\\\n", "192.0.2.2"),
             " 192.0.2.1:/a\\040b\\134\\012 /mnt nfs ");
}

BOOST_AUTO_TEST_CASE(version_4_needs_no_lock_manager_and_no_tcp_listener) {
  const Exports exports{{.path = "/d", .read_only = true, .insecure_rdma = true}};
  const std::string text = announce("rdma://[2001:db8::1]:1", exports, "no rpcbind", "");
  check_says(text, " mount -t nfs -o vers=4.2,proto=rdma6,port=1,ro '[2001:db8::1]:/d' /mnt\n");
  check_says(text, " [2001:db8::1]:/d /mnt nfs vers=4.2,proto=rdma6,port=1,ro 0 0\n");
  check_says(text, "\ngetfacl and setfacl work only on a mount of version 3");

  const std::string without = announce("tcp://192.0.2.1:2", exports, "", "a cause; a fix");
  check_says(without, "\nnot serving NFS version 4: a cause; a fix\n");
  check_says(without, " -o vers=3,proto=tcp,port=2,mountproto=tcp,mountport=2,ro ");
  BOOST_TEST(without.find("vers=4") == std::string::npos);
}

BOOST_AUTO_TEST_CASE(version_4_is_given_over_rdma_only_where_every_client_is_let_in) {
  for (const char* listener : {"rdma://192.0.2.1:1", "rdma+tcp://192.0.2.1:1"}) {
    for (const char* table :
         {"/d insecure", "/d secure,insecure_rdma", "/d allow=::1,client=*(insecure_rdma)",
          "/ allow=198.51.100.0/24 /d insecure,allow=192.0.2.0/24", "/d/e rw /dd rw /d insecure"}) {
      check_says(announce_last(listener, table), " vers=4.2,proto=rdma,port=1 192.0.2.1:/d\n");
    }
    for (const char* table : {"/d rw", "/d secure,all_squash", "/d rw /d/e insecure",
                              "/d client=192.0.2.7(insecure_rdma),client=192.0.2.8"}) {
      const std::string text = announce_last(listener, table);
      check_says(text, "export /d with insecure_rdma\n");
      check_says(text, " vers=3,proto=rdma,port=1,");
    }
    check_says(announce_last(listener, "/d all_squash"),
               fs::acts_as_callers() ? " vers=3," : " vers=4.2,");
  }
  check_says(announce_last("rdma://127.0.0.1:1", "/d secure"), " vers=3,");
  check_says(announce_last("rdma+tcp://127.0.0.1:1", "/d secure"), " vers=4.2,");
  check_says(announce_last("tcp://192.0.2.1:1", "/d secure"), " vers=4.2,");
}

BOOST_AUTO_TEST_CASE(version_4_paths_start_at_the_export_with_fsid_0) {
  for (const auto& [table, path] : std::initializer_list<std::pair<const char*, std::string>>{
           {"/r fsid=0", "/"},
           {"/ fsid=0,allow=192.0.2.7 /d rw", "/d"},
           {"/r fsid=0 /r/d/e client=name", "/d/e"},
           {"/r fsid=0,allow=192.0.2.0/24,deny=192.0.2.9 /r/d allow=192.0.2.7", "/d"},
           {"/r fsid=0,allow=198.51.100.0/24 /r/d allow=192.0.2.0/24", "/r/d"},
           {"/r fsid=1 /r/d rw", "/r/d"},
       }) {
    check_says(announce_last("tcp://192.0.2.1:1", table),
               " vers=4.2,proto=tcp,port=1 192.0.2.1:" + path + '\n');
  }
  for (const char* table : {"/r fsid=0 /rd rw", "/r fsid=0,allow=192.0.2.7 /r/d allow=192.0.2.0/24",
                            "/r fsid=0,deny=192.0.2.7 /r/d allow=192.0.2.0/24",
                            "/r fsid=0,client=one /r/d client=two"}) {
    const std::string text = announce_last("tcp://192.0.2.1:1", table);
    check_says(text, "not version 4, since its paths start at /r, which has fsid=0");
    check_says(text, " vers=3,");
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::cmd
