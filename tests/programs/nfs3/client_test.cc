// The client against servers and networks that misbehave.

#include "programs/nfs3/client.h"

#include <set>

#include "rdmarpc/log.h"
#include "tests/programs/nfs3/odd_server.h"
#include "tests/programs/nfs3/service_names.h"
#include "tests/support/relay.h"

namespace rdmarpc::nfs3::test {
namespace {

using namespace std::chrono_literals;

struct Copies : Scratch {
  Copies() {
    set_log_level(LogLevel::off);
    write_file(original, content);
  }

  void put_and_get(OddServer& server, const AccessOptions& options = {}) const {
    server.locked()->store("file", "old");
    put(original, server.at("/file"), options);
    BOOST_TEST((server.on_disk() == std::map<std::string, std::string>{{"file", content}}));
    fs::remove(copy);
    get(server.at("/file"), copy, options);
    BOOST_TEST((read_file(copy) == content));
  }

  /// Runs `round` with n = 0, 1, ... while a fault at its n-th NFS call is still reached.
  static std::set<std::string> at_each_call(OddServer& server, const std::function<bool()>& fault,
                                            const std::function<void()>& round) {
    std::set<std::string> struck;
    int left = -1;
    for (int n = 0; left < 0; ++n) {
      left = n;
      server.locked()->after = [&](std::string_view procedure) {
        if (left-- != 0) {
          return false;
        }
        struck.emplace(procedure);
        return fault();
      };
      round();
      server.locked()->after = nullptr;
    }
    return struck;
  }

  std::string content = random_text(10'001);
  fs::path original = outside / "original";
  fs::path copy = state / "copy";
};

const std::map<std::string, std::string> only_the_old_file{{"file", "old"}};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(odd_servers, Copies)

BOOST_AUTO_TEST_CASE(any_call_may_lose_its_reply_and_run_twice) {
  for (const auto& [foreign, several] : {std::pair{true, false}, {true, true}, {false, true}}) {
    OddServer server(foreign);
    const AccessOptions options{.paths = several ? server.both_paths() : std::vector<Path>{}};
    const auto struck =
        at_each_call(server, [] { return true; }, [&] { put_and_get(server, options); });
    for (const char* name : {"CREATE", "WRITE", "COMMIT", "SETATTR", "RENAME", "READ"}) {
      BOOST_TEST(struck.contains(name), name);
    }
  }
}

BOOST_AUTO_TEST_CASE(uncommitted_data_may_be_lost_after_any_call) {
  OddServer server;
  server.locked()->most = 3000;
  const auto restart = [&] {
    server.state().restart();
    return false;
  };
  const auto round = [&] { put_and_get(server, {.paths = server.both_paths()}); };
  BOOST_TEST(at_each_call(server, restart, round).contains("WRITE"));
}

BOOST_AUTO_TEST_CASE(short_counts_and_jukebox_are_worked_through) {
  OddServer server;
  server.locked()->most = 1999;
  server.locked()->before = [calls = 0](std::string_view) mutable {
    return ++calls % 2 == 0 ? NfsStat::ok : NfsStat::jukebox;
  };
  put_and_get(server);

  server.locked()->before = nullptr;
  server.locked()->most = 0;
  CHECK_FAILS(put(original, server.at("/file")), "impossible count");
  CHECK_FAILS(get(server.at("/file"), copy), "changed");
}

BOOST_AUTO_TEST_CASE(a_server_that_keeps_or_hides_losing_data_fails_the_put) {
  for (const bool admits : {true, false}) {
    OddServer server;
    server.locked()->store("file", "old");
    server.locked()->before = [&](std::string_view procedure) {
      if (procedure == "COMMIT") {
        server.state().restart();
        server.state().verifier -= admits ? 0 : 1;
      }
      return NfsStat::ok;
    };
    CHECK_FAILS(put(original, server.at("/file")), admits ? "keeps losing" : "wrong size");
    BOOST_TEST((server.on_disk() == only_the_old_file));
  }
}

BOOST_AUTO_TEST_CASE(a_put_that_fails_anywhere_leaves_no_temporary_file) {
  OddServer server;
  server.locked()->store("file", "old");
  // Every call after CREATE, and so the LOOKUP of a file that has been made.
  for (const std::string_view failing : {"LOOKUP", "FSINFO", "WRITE", "COMMIT", "RENAME"}) {
    server.locked()->before = [&, failing](std::string_view procedure) {
      return procedure == failing && server.state().names.size() == 2 ? NfsStat::io : NfsStat::ok;
    };
    CHECK_FAILS(put(original, server.at("/file")), "Input/output error");
    BOOST_TEST((server.on_disk() == only_the_old_file));
  }
  CHECK_FAILS(put(original, server.at("/missing/.")), "no such directory");
}

BOOST_AUTO_TEST_CASE(a_rename_that_is_never_answered_is_reported_as_in_doubt) {
  OddServer server;
  server.locked()->after = [](std::string_view procedure) { return procedure == "RENAME"; };
  CHECK_FAILS(put(original, server.at("/file"), {.timeout = 1s}), "either as it was or the whole");
  BOOST_TEST((server.on_disk().at("file") == content));
}

BOOST_AUTO_TEST_CASE(a_rename_is_not_believed_for_anothers_file) {
  OddServer server;
  server.locked()->store("file", "old");
  server.locked()->before = [](std::string_view procedure) {
    return procedure == "RENAME" ? NfsStat::noent : NfsStat::ok;
  };
  CHECK_FAILS(put(original, server.at("/file")), "cannot replace");
}

BOOST_AUTO_TEST_CASE(a_file_that_is_longer_than_its_size_is_not_cut_short) {
  OddServer server;
  server.locked()->store("file", content);
  for (const size_t hidden : {size_t{1}, content.size()}) {
    server.locked()->hidden = hidden;
    CHECK_FAILS(get(server.at("/file"), copy), "more than its size");
  }
  BOOST_TEST(fs::is_empty(state));
}

BOOST_AUTO_TEST_CASE(a_change_that_keeps_the_mtime_is_noticed) {
  OddServer server;
  server.locked()->store("file", content);
  const Progress change_remote = [&](uint64_t, uint64_t) { ++server.locked()->files[1].changes; };
  CHECK_FAILS(get(server.at("/file"), copy, {}, change_remote), "changed");

  const auto modified = fs::last_write_time(original);
  const timespec changed = status_of_file(original).st_ctim;
  const Progress change_local = [&](uint64_t, uint64_t) {
    // Until the file system's clock has ticked.
    BOOST_REQUIRE(rdmarpc::test::eventually([&] {
      fs::last_write_time(original, modified);
      const timespec now = status_of_file(original).st_ctim;
      return now.tv_sec != changed.tv_sec || now.tv_nsec != changed.tv_nsec;
    }));
  };
  CHECK_FAILS(put(original, server.at("/file"), {}, change_local), "changed");
}

BOOST_AUTO_TEST_CASE(a_copy_that_is_put_off_can_be_given_up) {
  OddServer server;
  server.locked()->store("file", "old");
  std::atomic<bool> put_off = false;
  server.locked()->before = [&](std::string_view procedure) {
    const bool bulk = procedure == "READ" || procedure == "WRITE";
    put_off = put_off || bulk;
    return bulk ? NfsStat::jukebox : NfsStat::ok;
  };
  const Progress give_up = [&](uint64_t, uint64_t) {
    if (put_off) {
      throw Error("given up");
    }
  };
  CHECK_FAILS(get(server.at("/file"), copy, {}, give_up), "given up");
  put_off = false;
  CHECK_FAILS(put(original, server.at("/file"), {}, give_up), "given up");
  BOOST_TEST((server.on_disk() == only_the_old_file && fs::is_empty(state)));
}

BOOST_AUTO_TEST_CASE(odd_listings) {
  OddServer server;
  server.locked()->store("a", "1");
  server.locked()->store("b", "22");
  server.locked()->listing = [](uint64_t cookie) {
    return cookie == 0 ? Page<Entry>{0, {{{1, "b", 1}, {2, "vanished", 2}}}, false}
                       : Page<Entry>{0, {{{1, "b", 3}, {3, "a", 4}}}, true};
  };
  const std::vector<FileInfo> files = list(server.at("/"));
  BOOST_REQUIRE_EQUAL(files.size(), 2U);
  BOOST_TEST((files[0].name == "a" && files[1].size == 2));

  server.locked()->listing = [](uint64_t cookie) {
    return Page<Entry>{0, {{{1, cookie == 1 ? "a" : "b", cookie == 1 ? 2U : 1U}}}, false};
  };
  CHECK_FAILS(list(server.at("/")), "does not advance");

  for (const std::string& name : {std::string("../\x1b"), std::string(), std::string("a\0b", 3)}) {
    server.locked()->listing = [name](uint64_t) { return Page<Entry>{0, {{{1, name, 1}}}, true}; };
    CHECK_FAILS(list(server.at("/")), "which no file can be called");
  }
  CHECK_FAILS(get(server.at("/new\nline"), copy), "/new\\x0aline");

  server.locked()->before = [](std::string_view procedure) {
    return procedure == "READDIR" ? NfsStat::bad_cookie : NfsStat::ok;
  };
  CHECK_FAILS(list(server.at("/")), "try again");
  server.locked()->flavors = {AuthFlavor{390003}};
  CHECK_FAILS(list(server.at("/")), "sec=sys");
}

BOOST_AUTO_TEST_CASE(a_path_is_cut_in_mid_copy) {
  content = random_text(1'000'003);
  write_file(original, content);
  Service service({.state_directory = state, .max_payload = 16384});
  add_export(service, {.path = exported, .squash = own_squash()});
  Server server({.shards = 2});
  service.add_to(server);
  const std::string standby = server.listen("tcp://127.0.0.1:0").to_string();
  const std::string preferred = server.listen("rdma+tcp://127.0.0.1:0").to_string();
  const Url file = Url::parse(standby + (exported / "file").string());

  for (const bool silently : {false, true}) {
    for (const bool to_server : {true, false}) {
      rdmarpc::test::Relay relay(preferred);
      std::atomic<uint64_t> calls_before_cut = 0;
      const AccessOptions options{
          .paths = {{relay.url()}, {standby}},
          .session = {.heartbeat_interval = 20ms,
                      .heartbeat_timeout = 500ms,
                      .on_path_change = [&](const PathStatus& status) {
                        if (status.path.url != standby && status.connections_up == 0) {
                          calls_before_cut = status.calls;
                        }
                      }}};
      bool cut = false;
      // It stays held, so only the standby can finish the copy.
      const Progress cut_halfway = [&](uint64_t done, uint64_t total) {
        if (done > total / 2 && !std::exchange(cut, true)) {
          relay.hold();
          if (!silently) {
            relay.reset();
          }
        }
      };
      fs::remove(to_server ? exported / "file" : copy);
      to_server ? put(original, file, options, cut_halfway) : get(file, copy, options, cut_halfway);
      BOOST_TEST((read_file(to_server ? exported / "file" : copy) == content));
      BOOST_TEST(calls_before_cut > 0U);
      BOOST_TEST(std::distance(fs::directory_iterator(exported), {}) == 1);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
