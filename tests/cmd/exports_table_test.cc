// exports(5), and the rules for single hosts in an export's options.
#include <boost/algorithm/string/replace.hpp>
#include <boost/test/unit_test.hpp>

#include "cmd/rdmarpcd/config/config.h"
#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/exports/table.h"
#include "fs/exports/clients/client_table.h"
#include "tests/support/errors.h"

namespace rdmarpc::cmd {
namespace {

ExportsTable table_of(std::string_view text) {
  ExportsTable table;
  table.add("f", text);
  return table;
}

std::string summary_of(const fs::ClientRule& rule) {
  const std::array<const char*, 3> squash{"", ",none", ",all"};
  std::string text = rule.hosts + (rule.read_only ? "(ro" : "(rw");
  text += squash.at(static_cast<size_t>(rule.squash));
  text += rule.secure == false ? ",insecure" : "";
  text += rule.insecure_rdma ? ",insecure_rdma" : "";
  text += rule.cross_mounts ? ",crossmnt" : "";
  text += rule.anonymous_uid ? ",uid=" + std::to_string(*rule.anonymous_uid) : "";
  text += rule.anonymous_gid ? ",gid=" + std::to_string(*rule.anonymous_gid) : "";
  return text + ")";
}

std::string summary_of(const fs::ExportOptions& options) {
  std::string text = options.path + (options.delegations ? " delegations" : "");
  for (const fs::ClientRule& rule : fs::rules_in_order(options)) {
    text += " " + summary_of(rule);
  }
  return text;
}

std::string meaning_of(std::string_view text) {
  const ExportsTable table = table_of(text);
  std::string all;
  for (const Entry<fs::ExportOptions>& entry : table.exports()) {
    all += (all.empty() ? "" : "; ") + summary_of(entry.value);
  }
  return all;
}

std::string rule_of(const fs::ExportOptions& options, const char* address) {
  const fs::ClientTable table(options);
  const fs::Verdict verdict = table.judge(*Address::parse(address));
  BOOST_TEST(verdict.undecided == nullptr);
  return verdict.rule == nullptr ? "refused" : summary_of(*verdict.rule);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(exports_table)

BOOST_AUTO_TEST_CASE(entries_mean_what_they_do_to_exportfs) {
  for (const auto& [text, meaning] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", ""},
           {"/a one two() three(rw,)", "/a one(ro) two(ro) three(rw)"},
           {"/a -rw,insecure one two(ro) -all_squash three\n/b four",
            "/a one(rw,insecure) two(ro,insecure) three(rw,all,insecure); /b four(ro)"},
           {"/a one(rw,ro) two(all_squash,no_root_squash)", "/a one(ro) two(ro,all)"},
           {"/a -all_squash one(no_root_squash,no_all_squash)", "/a one(ro,none)"},
           {"/a one(anonuid=-2,anongid=100)", "/a one(ro,uid=4294967294,gid=100)"},
           {"\"/a b\" one\n/c\\040d#e two\n/f\" \"g three",
            "/a b one(ro); /c d#e two(ro); /f g three(ro)"},
           {"/a one\\\n two \\\n\t three # four \\\n/b five",
            "/a one(ro) two(ro) three(ro); /b five(ro)"},
           {"/a/ one\n/b two\n//a/. three(rw)", "/a one(ro) three(rw); /b two(ro)"},
           {"/a 192.0.2.0/255.255.254.0 2001:DB8::/32 2001:db8:0::1 Node1",
            "/a 2001:db8::1(ro) node1(ro) 192.0.2.0/23(ro) 2001:db8::/32(ro)"},
           {"/a * @Second n?.x @first 192.0.2.0/24 192.0.2.7/32 h",
            "/a h(ro) 192.0.2.0/24(ro) 192.0.2.7/32(ro) n?.x(ro) @Second(ro) @first(ro) *(ro)"},
           {"/a one(insecure_rdma) two(delegations) three",
            "/a delegations one(ro,insecure_rdma) two(ro) three(ro)"},
           {"/a -crossmnt one two(nocrossmnt,acl)", "/a one(ro,crossmnt) two(ro)"},
           {"/a h(sync,async,no_wdelay,subtree_check,no_acl,insecure_locks,pnfs,sec=sys:none,rw)",
            "/a h(rw)"},
       }) {
    BOOST_TEST(meaning_of(text) == meaning);
    BOOST_TEST(table_of(text).warnings().empty(), text);
    for (const char* line_end : {"\r\n", "\r"}) {
      const std::string saved = boost::replace_all_copy(std::string(text) + "\n", "\n", line_end);
      BOOST_TEST(meaning_of("\xef\xbb\xbf" + saved) == meaning);
    }
  }
}

BOOST_AUTO_TEST_CASE(what_is_probably_not_meant_draws_a_warning) {
  for (const auto& [text, meaning, warning] : std::initializer_list<std::array<const char*, 3>>{
           {"/a one (rw)", "/a one(ro) *(rw)", "f:1: /a is exported to every host"},
           {"\n/a -rw", "/a *(rw)", "f:2: /a is exported to every host"},
           {"/a one\n/a ONE(rw)", "/a one(ro)", "f:2: /a is exported to one already"},
       }) {
    BOOST_TEST(meaning_of(text) == meaning);
    BOOST_TEST(table_of(text).warnings().at(0).starts_with(warning), text);
  }
}

BOOST_AUTO_TEST_CASE(a_mistake_is_refused_by_name_and_line) {
  for (const std::string option :
       {"nordirplus", "refer=/b@h", "sec=krb5", "sec=sys:krb5p", "sec=none", "xprtsec=tls", "mp=/b",
        "RW", "rw=1", "anonuid=-1", "anongid=4294967295", "anonuid=bob", "fsid=12-34"}) {
    CHECK_FAILS(table_of("# c\r\n/a one \\\n two(rw," + option + ")"), "f:3: '" + option + "'");
  }
  for (const std::string hosts : {"192.0.2", "192.0.2.256", "[::1]", "a,b", "@", "gss/krb5", "\\",
                                  "192.0.2.0/255.0.255.0", "192.0.2.0/33", "/b", "a)"}) {
    CHECK_FAILS(table_of("\n/a " + hosts + " other"), "f:2: ");
  }
  CHECK_FAILS(table_of("/a one(rw, sync)"), "without spaces");
  CHECK_FAILS(table_of("/a one(rw)two(ro)"), "without spaces");
  CHECK_FAILS(table_of("/a one\ntwo(rw)"), "f:2: 'two(rw)' is not an absolute path");
  CHECK_FAILS(table_of("/a one -rw"), "no client follows");
  CHECK_FAILS(table_of("\n\"/a one\n\""), "f:2: a quotation mark");
  CHECK_FAILS(table_of("/a one(fsid=1) two(fsid=2)"), "another fsid");
  CHECK_FAILS(table_of(std::string("\xff\xfe#\0\n\0", 6)), "UTF-8");
  CHECK_FAILS(table_of("/a\\000 one"), "NUL");
}

BOOST_AUTO_TEST_CASE(an_fsid_is_a_number_root_or_a_uuid) {
  const auto fsid = [](const std::string& value) {
    return table_of("/a one two(fsid=" + value + ") three").exports().at(0).value.fsid.value();
  };
  BOOST_TEST(fsid("root") == 0U);
  BOOST_TEST(fsid("0x10") == 16U);
  // Clients' handles hold this number.
  BOOST_TEST(fsid("C673EB9E-1f4b-4a5e-9d3c-0123456789ab") == 0xf85df3d50ab81b80U);
  BOOST_TEST(fsid("c673eb9e:1f4b4a5e:9d3c0123:456789ab") == 0xf85df3d50ab81b80U);
  BOOST_TEST(fsid("7,fsid=c673eb9e1f4b4a5e9d3c0123456789ab") == 7U);
}

BOOST_AUTO_TEST_CASE(a_client_takes_the_first_rule_of_the_first_kind_unless_it_is_denied) {
  fs::ExportOptions options;
  apply_export_options(
      "client=*(all_squash),client=198.51.100.*(insecure),client=192.0.2.0/24(rw),allow=192.0.2.7,"
      "client=192.0.2.0/28,client=192.0.2.65(rw,no_root_squash),deny=192.0.2.64/30,ro",
      options);
  BOOST_TEST(rule_of(options, "192.0.2.7") == "192.0.2.7(ro)");
  BOOST_TEST(rule_of(options, "192.0.2.8") == "192.0.2.0/24(rw)");
  BOOST_TEST(rule_of(options, "192.0.2.65") == "refused");
  BOOST_TEST(rule_of(options, "198.51.100.9") == "198.51.100.*(ro,insecure)");
  BOOST_TEST(rule_of(options, "2001:db8::1") == "*(ro,all)");
  BOOST_TEST(rule_of({.path = {}, .clients = {{"192.0.2.1"}}}, "192.0.2.2") == "refused");
  BOOST_TEST(rule_of({.path = {}, .deny = {"192.0.2.1"}}, "192.0.2.2") == "*(rw)");

  fs::ExportOptions again;
  apply_export_options(print_export_options(options), again);
  BOOST_TEST(print_export_rules(again) == print_export_rules(options));
  for (const char* bad : {"client=", "client=a(rw", "client=a(fsid=1)", "client=a(ro,rw)",
                          "client=a,client=A(ro)", "client=a(client=b)", "deny=a(ro)"}) {
    fs::ExportOptions fresh;
    BOOST_CHECK_THROW(apply_export_options(bad, fresh), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(the_options_of_version_4_round_trip) {
  fs::ExportOptions for_all{.path = "/a"};
  apply_export_options("insecure_rdma,delegations,allow=192.0.2.1,client=one(ro)", for_all);
  BOOST_TEST(summary_of(for_all) ==
             "/a delegations one(ro,insecure_rdma) 192.0.2.1(rw,insecure_rdma)");
  for (const fs::ExportOptions& options :
       {for_all, table_of("/a one(insecure_rdma,delegations) two").exports().at(0).value}) {
    fs::ExportOptions again{.path = "/a"};
    apply_export_options(print_export_options(options), again);
    BOOST_TEST(summary_of(again) == summary_of(options));
  }
  CHECK_FAILS(apply_export_options("client=two(delegations)", for_all), "for the whole export");
}

BOOST_AUTO_TEST_CASE(the_daemons_defaults_reach_rules_but_not_an_exports_file) {
  Config config;
  config.allow = {{Network::parse("198.51.100.0/24")}};
  config.exports = {{Export::parse("/a", "client=one,client=two(rw,root_squash)")},
                    {Export::parse("/b", "all_squash,client=one(root_squash),client=two")},
                    {Export::stated(table_of("/c one(rw)").exports().at(0).value)}};
  config.read_only = true;
  config.root_squash = false;
  const std::vector<fs::ExportOptions> exports = config.export_options(true);
  BOOST_TEST(summary_of(exports[0]) == "/a one(ro,none) two(rw)");
  BOOST_TEST(summary_of(exports[1]) == "/b one(ro) two(ro,all)");
  BOOST_TEST(summary_of(exports[2]) == "/c one(rw)");
}

BOOST_AUTO_TEST_CASE(a_revoked_host_falls_to_no_wider_rule) {
  Config config;
  config.exports = {{Export::parse("/a", "client=192.0.2.7(ro),client=192.0.2.0/24")},
                    {Export::parse("/b", "client=192.0.2.7")}};
  config.revoke(Network::parse("192.0.2.7"));
  const std::vector<fs::ExportOptions> exports = config.export_options(true);
  BOOST_TEST(rule_of(exports[0], "192.0.2.7") == "refused");
  BOOST_TEST(rule_of(exports[0], "192.0.2.8") == "192.0.2.0/24(rw)");
  BOOST_TEST(rule_of(exports[1], "192.0.2.8") == "refused");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::cmd
