// In the child of a fork() the parent's handles fail with a message, and new ones work.
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "base/fd.h"
#include "rdmarpc/log.h"
#include "rdmarpc/session.h"
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

constexpr auto echo = procedure<xdr::Bulk, xdr::Bulk>(1);
constexpr auto run_in_handler = procedure<xdr::Void, int32_t>(2);
constexpr auto run_in_worker = procedure<xdr::Void, int32_t>(3);

int exit_status(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

pid_t start_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    // The test framework's handler would go on with the other cases.
    signal(SIGALRM, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    alarm(patience.count() / 2);
    try {
      _exit(body() ? 0 : 2);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "the child threw: %s\n", error.what());
      _exit(3);
    }
  }
  return child;
}

bool holds_in_child(const std::function<bool()>& body) {
  return exit_status(start_child(body)) == 0;
}

bool blames_fork(std::string_view text) { return text.find("fork()") != std::string_view::npos; }

bool throws_for_fork(const std::function<void()>& use) {
  try {
    use();
    return false;
  } catch (const Error& error) {
    return blames_fork(error.what());
  }
}

bool logs_fork(const std::function<void()>& use) {
  bool logged = false;
  set_log_sink([&](LogLevel, std::string_view line) { logged |= blames_fork(line); });
  use();
  set_log_sink({});
  return logged;
}

bool refuses_calls(const Caller& caller) {
  Status later;
  caller.call_async(null, {}, [&](const Result<xdr::Void>& result) { later = result.status(); });
  const Status now = caller.call(null).status();
  return now.code == Code::cannot_send && blames_fork(now.message()) &&
         later.code == Code::cannot_send && blames_fork(later.message());
}

bool echoes(const Caller& caller) {
  const std::vector<std::byte> data = random_bytes(100'000, 1);
  const Result<xdr::Bulk> result = caller.call(echo, {data});
  return result && same(result->bytes, data);
}

struct Forking : Fixture {
  Forking() {
    program.add(echo, [](const xdr::Bulk& data) { return data; });
    const auto run = [this](Call& call, xdr::Void) { return in_handler(call); };
    program.add(run_in_handler, run);
    program.add(run_in_worker, run, Runs::on_worker);
    serve();
    client.emplace(url);
    session.emplace(url, SessionOptions{.heartbeat_timeout = patience});
    BOOST_REQUIRE(echoes(*client) && echoes(*session));
  }

  void check_parent() {
    BOOST_TEST((echoes(*client) && echoes(*session) && echoes(Client(url))));
    BOOST_TEST(client->counters().at("connections_opened") == 1U);
    BOOST_TEST(session->paths().at(0).failures == 0U);
  }

  std::function<int32_t(Call&)> in_handler;
  std::optional<Client> client;
  std::optional<Session> session;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(forking, Forking)

BOOST_AUTO_TEST_CASE(an_inherited_client_or_session_fails) {
  BOOST_TEST(holds_in_child([&] { return refuses_calls(*client) && refuses_calls(*session); }));
  BOOST_TEST(holds_in_child([&] {
    return throws_for_fork([&] { client->add(Program("more", 1, 1)); }) &&
           throws_for_fork([&] { client->counters(); }) &&
           throws_for_fork([&] { session->add_path({url}); }) &&
           throws_for_fork([&] { session->remove_path(1); }) &&
           throws_for_fork([&] { session->paths(); });
  }));
  check_parent();
}

BOOST_AUTO_TEST_CASE(an_inherited_server_fails) {
  BOOST_TEST(holds_in_child([&] {
    bool stopped = true;
    return throws_for_fork([&] { server->add(Program("more", 1, 1)); }) &&
           throws_for_fork([&] { server->remove(program_number, 1); }) &&
           throws_for_fork([&] { server->listen(listen_url()); }) &&
           throws_for_fork([&] { server->set_allowed({}); }) &&
           throws_for_fork([&] { server->counters(); }) &&
           logs_fork([&] { stopped = server->stop(); }) && !stopped;
  }));
  check_parent();
}

BOOST_AUTO_TEST_CASE(a_child_may_destroy_them) {
  BOOST_TEST(holds_in_child([&] {
    client.reset();
    session.reset();
    server.reset();
    return true;
  }));
  check_parent();
}

BOOST_AUTO_TEST_CASE(new_handles_work_in_the_child) {
  BOOST_TEST(holds_in_child([&] {
    Server own(options);
    own.add(
        Program("own", program_number, 1).add(echo, [](const xdr::Bulk& data) { return data; }));
    const std::string own_url = own.listen(listen_url()).to_string();
    return echoes(Client(url)) && echoes(Client(own_url)) &&
           echoes(Session(own_url, {.heartbeat_timeout = patience}));
  }));
  check_parent();
}

BOOST_AUTO_TEST_CASE(the_child_of_a_handler_cannot_answer_but_can_make_calls) {
  in_handler = [&](Call& call) {
    return holds_in_child([&] {
      Server own(options);
      own.add(Program("own", program_number, 1));
      return Client(own.listen(listen_url()).to_string()).call(null) &&
             refuses_calls(call.peer()) && logs_fork([&] { call.peer().close("by the child"); }) &&
             logs_fork([&] { call.reply(int32_t{-1}); });
    });
  };
  BOOST_TEST(client->call(run_in_handler).value() == 1);
  BOOST_TEST(client->call(run_in_worker).value() == 1);
  check_parent();
}

BOOST_AUTO_TEST_CASE(a_child_that_returns_to_the_library_is_ended) {
  const auto fork_and_return = [] {
    const pid_t child = fork();
    return child == 0 ? -2 : exit_status(child);
  };
  in_handler = [&](Call&) { return fork_and_return(); };
  BOOST_TEST(client->call(run_in_handler).value() == EXIT_FAILURE);
  BOOST_TEST(client->call(run_in_worker).value() == EXIT_FAILURE);
  Mailbox<int> status;
  client->call_async(null, {}, [&](const Result<xdr::Void>&) { status.put(fork_and_return()); });
  BOOST_TEST(status.take() == EXIT_FAILURE);
  check_parent();
}

BOOST_AUTO_TEST_CASE(a_child_keeps_no_connection_or_port_of_the_parents_open) {
  const std::string tcp_url = server->listen("tcp://127.0.0.1:0").to_string();
  std::optional<Client> on_tcp(std::in_place, tcp_url);
  BOOST_REQUIRE(on_tcp->call(null));
  std::array<int, 2> ends{};
  BOOST_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  char byte = 0;
  const pid_t child = start_child([&] {
    ours.reset();
    return write(theirs.get(), &byte, 1) == 1 && read(theirs.get(), &byte, 1) == 0;
  });
  BOOST_REQUIRE(read(ours.get(), &byte, 1) == 1);

  on_tcp.reset();
  client.reset();
  BOOST_TEST(reaches("connections_closed", 2));
  session.reset();
  server.reset();
  BOOST_CHECK_NO_THROW(Server().listen(tcp_url));
  ours.reset();
  BOOST_TEST(exit_status(child) == 0);
}

BOOST_AUTO_TEST_CASE(a_child_can_log_though_another_thread_was_logging) {
  std::promise<void> entered;
  std::promise<void> forked;
  std::once_flag first;
  set_log_level(LogLevel::debug);
  set_log_sink([&](LogLevel, std::string_view) {
    std::call_once(first, [&] {
      entered.set_value();
      forked.get_future().wait();
    });
  });
  std::thread closing([&] { client.reset(); });
  entered.get_future().wait();
  BOOST_TEST(holds_in_child([&] { return logs_fork([&] { server->stop(); }); }));
  forked.set_value();
  closing.join();
  set_log_level(LogLevel::warning);
  set_log_sink({});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
