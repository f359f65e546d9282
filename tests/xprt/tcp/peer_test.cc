// The TCP transport against peers that are not ours: libtirpc, and bytes written by hand.
#include <rpc/rpc.h>
#include <sys/resource.h>

#include <cstdarg>

#include "base/descriptors.h"
#include "base/fd.h"
#include "rdmarpc/session.h"
#include "tests/support/fixture.h"
#include "xprt/net/socket.h"

namespace rdmarpc::test {
namespace {

using Words = std::vector<uint32_t>;

constexpr uint32_t last = 0x80000000;
constexpr auto echo = procedure<xdr::Bulk, xdr::Bulk>(1);
constexpr auto produce = procedure<uint32_t, xdr::Bulk>(2);

struct Blob {
  char* data;
  u_int size;
};

bool_t xdr_blob(XDR* stream, ...) {
  va_list arguments;
  va_start(arguments, stream);
  Blob* const blob = va_arg(arguments, Blob*);
  va_end(arguments);
  return xdr_bytes(stream, &blob->data, &blob->size, 1 << 20);
}

struct Tcp : Fixture {
  Tcp() {
    program.add(echo, [](const xdr::Bulk& data) { return data; });
    program.add(produce, [](Call& call, uint32_t size) { return call.zeros(size); });
  }

  void serve_tcp() {
    serve();
    const Url bound = server->listen("tcp://127.0.0.1:0");
    url = bound.to_string();
    address = Address::parse(bound.host, bound.port.value()).value();
  }

  Fd connect() const {
    Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
    const timeval timeout{patience.count(), 0};
    setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    BOOST_REQUIRE(::connect(socket.get(), address.data(), address.size()) == 0);
    return socket;
  }

  Address address;
};

void send_words(const Fd& socket, Words words) {
  std::ranges::transform(words, words.begin(), htonl);
  BOOST_REQUIRE(send(socket.get(), words.data(), words.size() * 4, MSG_NOSIGNAL) > 0);
}

/// The next record, or nothing if the server has closed the connection.
Words receive_record(const Fd& socket) {
  uint32_t mark = 0;
  if (recv(socket.get(), &mark, 4, MSG_WAITALL) != 4) {
    BOOST_REQUIRE(errno != EAGAIN);
    return {};
  }
  Words words((ntohl(mark) & ~last) / 4);
  BOOST_REQUIRE(recv(socket.get(), words.data(), words.size() * 4, MSG_WAITALL) > 0);
  std::ranges::transform(words, words.begin(), ntohl);
  return words;
}

Words ask(const Fd& socket, Words call) {
  call.insert(call.begin(), last | static_cast<uint32_t>(call.size() * 4));
  send_words(socket, call);
  errno = 0;
  return receive_record(socket);
}

/// A server that refuses a call from its header, when the socket buffers cannot hold the rest.
struct EarlyRefusal {
  static constexpr size_t size = size_t{32} << 20;

  EarlyRefusal() {
    const Address loopback = *Address::parse("127.0.0.1");
    const Fd listener(::socket(AF_INET, SOCK_STREAM, 0));
    BOOST_REQUIRE(bind(listener.get(), loopback.data(), loopback.size()) == 0);
    BOOST_REQUIRE(listen(listener.get(), 1) == 0);
    client.emplace("tcp://" + xprt::local_address_of(listener.get()).to_string(),
                   ClientOptions{.transport = {.max_payload = size}});
    socket.reset(accept(listener.get(), nullptr, nullptr));
    client->call_async(echo, {data},
                       [this](const Result<xdr::Bulk>& result) { ended.put(result.status().code); },
                       {.timeout = patience / 4});
    std::array<uint32_t, 2> start{};
    BOOST_REQUIRE(recv(socket.get(), start.data(), 8, MSG_WAITALL | MSG_PEEK) == 8);
    send_words(socket, {last | 24, ntohl(start[1]), 1, 0, 0, 0, 3});
  }

  std::vector<std::byte> data = std::vector(size, std::byte{7});
  Mailbox<Code> ended;
  std::optional<Client> client;
  Fd socket;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tcp, Tcp)

BOOST_AUTO_TEST_CASE(libtirpc_calls_in_many_fragments) {
  serve_tcp();
  const Fd socket = connect();
  const netbuf where{address.size(), address.size(), const_cast<sockaddr*>(address.data())};
  CLIENT* const client = clnt_vc_create(socket.get(), &where, program_number, 1, 4000, 4000);
  BOOST_REQUIRE(client != nullptr);
  std::vector<std::byte> returned(1 << 20);
  for (const u_int size : {0, 1, 4001, 70'002, 1 << 20}) {
    std::vector<std::byte> data = random_bytes(size, size);
    Blob in{reinterpret_cast<char*>(data.data()), size};
    Blob out{reinterpret_cast<char*>(returned.data()), 0};
    BOOST_TEST(clnt_call(client, 1, xdr_blob, &in, xdr_blob, &out, (timeval{60, 0})) ==
               RPC_SUCCESS);
    BOOST_TEST(same(data, Bytes(returned).first(out.size)));
  }
  Blob none{};
  BOOST_TEST(clnt_call(client, 9, xdr_blob, &none, xdr_blob, &none, (timeval{60, 0})) ==
             RPC_PROCUNAVAIL);
  clnt_destroy(client);
}

BOOST_AUTO_TEST_CASE(rfc5531_11_fragments_may_be_tiny_or_empty) {
  serve_tcp();
  const Fd socket = connect();
  send_words(socket, {4, 7, 0, 8, 0, 2, 28, program_number, 1, 0, 0, 0, 0, 0, last});
  BOOST_TEST(receive_record(socket) == (Words{7, 1, 0, 0, 0, 0}));
}

BOOST_AUTO_TEST_CASE(rfc5531_9_unsound_call_headers_get_their_errors) {
  serve_tcp();
  const Fd socket = connect();
  const uint32_t ours = program_number;
  BOOST_TEST(ask(socket, {1, 0, 3, ours, 1, 0, 0, 0, 0, 0}) == (Words{1, 1, 1, 0, 2, 2}));
  BOOST_TEST(ask(socket, {2, 0, 2, ours}) == (Words{2, 1, 0, 0, 0, 4}));
  BOOST_TEST(ask(socket, {3, 0, 2, ours, 1, 0, 1, 404}) == (Words{3, 1, 1, 1, 1}));
  BOOST_TEST(ask(socket, {4, 0, 2, ours, 1, 0, 0, 0, 1, 0}) == (Words{4, 1, 1, 1, 3}));
  // A reply that answers nothing is skipped.
  send_words(socket, {last | 12, 5, 1, 0});
  BOOST_TEST(ask(socket, {6, 0, 2, ours, 1, 0, 0, 0, 0, 0}) == (Words{6, 1, 0, 0, 0, 0}));
  BOOST_TEST(ask(socket, {7, 2, 2, ours, 1, 0, 0, 0, 0, 0}).empty());
}

BOOST_AUTO_TEST_CASE(clients_that_happen_to_share_an_xid_do_not_share_a_reply) {
  std::atomic<uint32_t> runs{0};
  program.add(9, {.handler = [&](Call call) { call.reply(++runs); }});
  serve_tcp();
  const auto run = [&](const Fd& socket) {
    return ask(socket, {7, 0, 2, program_number, 1, 9, 0, 0, 0, 0}).at(6);
  };
  Fd first = connect();
  Fd second = connect();
  BOOST_TEST(run(first) == 1U);
  BOOST_TEST(run(second) == 2U);
  BOOST_TEST(run(first) == 1U);
  first.reset();
  BOOST_TEST(reaches("connections_closed", 1));
  BOOST_TEST(run(connect()) == 3U);

  // A client that resets its connection may not have read the reply.
  const linger at_once{1, 0};
  ::setsockopt(second.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  second.reset();
  BOOST_TEST(reaches("connections_closed", 3));
  BOOST_TEST(run(connect()) == 2U);
}

BOOST_AUTO_TEST_CASE(a_session_is_answered_even_for_a_one_way_call) {
  program.add(9, {.handler = [](Call call) { call.end_without_reply(); }});
  serve_tcp();
  const Procedure<xdr::Void, xdr::Void> one_way{program_number, 1, 9};
  BOOST_TEST(Session(url).call(one_way).status().code == Code::system_err);
}

BOOST_AUTO_TEST_CASE(calls_that_end_without_a_reply_send_nothing_and_hold_nothing) {
  options.transport.credits = 4;
  options.pool_budget = 4 << 20;
  std::atomic<uint32_t> runs{0};
  program.add(9, {.handler = [&](Call call) {
                ++runs;
                call.end_without_reply();
              }});
  serve_tcp();
  const Fd socket = connect();
  // The second hundred are retransmissions.
  for (uint32_t i = 0; i < 200; ++i) {
    send_words(socket, {last | 40, i % 100, 0, 2, program_number, 1, 9, 0, 0, 0, 0});
  }
  BOOST_TEST(reaches("reply_cache_hits", 100));
  BOOST_TEST(ask(socket, {777, 0, 2, program_number, 1, 0, 0, 0, 0, 0}) ==
             (Words{777, 1, 0, 0, 0, 0}));
  BOOST_TEST(runs == 100U);
  BOOST_TEST(counter("replies") == 1U);
  BOOST_TEST(counter("rpc_errors") == 0U);
}

BOOST_FIXTURE_TEST_CASE(an_early_reply_ends_its_call_and_the_stream_stays_in_step, EarlyRefusal) {
  BOOST_TEST_REQUIRE(ended.take() == Code::proc_unavail);
  std::memset(data.data(), 0, size);
  client->call_async(null, {},
                     [this](const Result<xdr::Void>& result) { ended.put(result.status().code); });
  const Words refused = receive_record(socket);
  BOOST_TEST_REQUIRE(refused.size() == 11 + size / 4);
  BOOST_TEST(refused.back() == 0x07070707U);
  send_words(socket, {last | 24, receive_record(socket).at(0), 1, 0, 0, 0, 0});
  BOOST_TEST(ended.take() == Code::ok);
}

BOOST_FIXTURE_TEST_CASE(an_early_reply_counts_though_the_server_then_closes, EarlyRefusal) {
  socket.reset();
  BOOST_TEST(ended.take() == Code::proc_unavail);
}

BOOST_AUTO_TEST_CASE(a_peer_that_stalls_costs_only_its_own_connection) {
  options.transport.stall_timeout = std::chrono::milliseconds(500);
  options.pool_budget = 16 << 20;
  serve_tcp();
  const Fd half_a_call = connect();
  send_words(half_a_call, {last | 1 << 20, 1, 0, 2, program_number, 1, 1, 0, 0, 0, 0});
  const Fd never_reads = connect();
  for (uint32_t xid = 0; xid < 200; ++xid) {
    send_words(never_reads, {last | 44, xid, 0, 2, program_number, 1, 2, 0, 0, 0, 0, 1 << 20});
  }
  const Client client(url);
  BOOST_TEST(client.call(produce, 1 << 20).status().code == Code::ok);
  BOOST_TEST(reaches("timeouts", 2));
  BOOST_TEST(client.call(produce, 1 << 20).status().code == Code::ok);
  BOOST_TEST(client.counters().at("connections_opened") == 1);
}

BOOST_AUTO_TEST_CASE(the_buffers_of_a_burst_are_bounded_and_return_at_rest) {
  constexpr uint32_t calls = 128;
  constexpr uint32_t connections = 6;
  options.pool_budget = 4 << 20;
  hold(procedure<xdr::Void, uint32_t>(9));
  serve_tcp();
  std::vector<Fd> sockets(connections);
  for (Fd& socket : sockets) {
    socket = connect();
    for (uint32_t xid = 0; xid < calls; ++xid) {
      send_words(socket, {last | 40, xid, 0, 2, program_number, 1, 9, 0, 0, 0, 0});
    }
  }
  BOOST_TEST(reaches("stream_buffer_bytes", options.pool_budget / 2));
  BOOST_TEST(Client(url).call(null).status().code == Code::ok);
  BOOST_TEST(held.size() < calls * connections);
  for (uint32_t i = 0; i < calls * connections; ++i) {
    held.take().reply(i);
  }
  // A call now and then must not keep them.
  BOOST_TEST(eventually([&] {
    send_words(sockets[0], {last | 40, 999, 0, 2, program_number, 1, 0, 0, 0, 0, 0});
    receive_record(sockets[0]);
    return counter("stream_buffer_bytes") == 0;
  }));
  BOOST_TEST(counter("connections_closed") <= 1U);
}

BOOST_AUTO_TEST_CASE(a_client_that_leaves_more_long_polls_than_it_has_credits_is_closed) {
  options.transport.credits = 4;
  options.transport.stall_timeout = std::chrono::milliseconds(100);
  hold(procedure<xdr::Void, uint32_t>(9));
  serve_tcp();
  Fd socket = connect();
  for (uint32_t xid = 0; xid < 6; ++xid) {
    send_words(socket, {last | 40, xid, 0, 2, program_number, 1, 9, 0, 0, 0, 0});
  }
  const Call call = held.take();
  socket.reset();
  BOOST_TEST(eventually([&] { return call.stop_token().stop_requested(); }));
}

BOOST_AUTO_TEST_CASE(retransmissions_of_a_running_call_do_not_use_up_its_credits) {
  options.transport.credits = 4;
  hold(procedure<xdr::Void, uint32_t>(9, false));
  serve_tcp();
  const Fd socket = connect();
  for (int i = 0; i < 20; ++i) {
    send_words(socket, {last | 40, 7, 0, 2, program_number, 1, 9, 0, 0, 0, 0});
  }
  BOOST_TEST(ask(socket, {8, 0, 2, program_number, 1, 0, 0, 0, 0, 0}).at(0) == 8U);
  held.take().reply(uint32_t{5});
  BOOST_TEST(receive_record(socket) == (Words{7, 1, 0, 0, 0, 0, 5}));
  BOOST_TEST(held.size() == 0U);
}

BOOST_AUTO_TEST_CASE(a_long_queue_of_calls_does_not_go_before_another_connections_first) {
  constexpr uint32_t gate = 1;
  constexpr uint32_t lone = 2;
  constexpr uint32_t queued = 100;
  Mailbox<bool> entered;
  Mailbox<bool> released;
  program.add(3, {.handler =
                      [&](Call call) {
                        if (call.header().xid == gate) {
                          entered.put(true);
                          released.take();
                          call.reply();
                        } else {
                          held.put(std::move(call));
                        }
                      },
                  .max_results = 0,
                  .idempotent = true});
  options.shards = 1;
  options.transport.credits = 128;
  serve_tcp();
  const auto call_words = [](uint32_t xid, uint32_t number) {
    return Words{last | 40, xid, 0, 2, program_number, 1, number, 0, 0, 0, 0};
  };
  const std::array sockets{connect(), connect(), connect()};
  for (const Fd& socket : sockets) {
    send_words(socket, call_words(0, 0));
    BOOST_REQUIRE(!receive_record(socket).empty());
  }
  // The shard is kept busy, so that it finds both connections ready at once.
  send_words(sockets[0], call_words(gate, 3));
  entered.take();
  Words burst;
  for (uint32_t xid = 10; xid < 10 + queued; ++xid) {
    std::ranges::copy(call_words(xid, 3), std::back_inserter(burst));
  }
  send_words(sockets[1], burst);
  send_words(sockets[2], call_words(lone, 3));
  released.put(true);
  std::vector<Call> calls;
  while (calls.size() <= queued) {
    calls.push_back(held.take());
  }
  const auto found =
      std::ranges::find(calls, lone, [](const Call& call) { return call.header().xid; });
  BOOST_TEST(std::distance(calls.begin(), found) < 32);
  calls.clear();
  server.reset();
}

BOOST_AUTO_TEST_CASE(connections_leave_descriptors_for_the_rest_of_the_process) {
  serve();
  const std::string iwarp = url;
  url = server->listen("tcp://127.0.0.1:0").to_string();
  const Client early(url);
  early.call(null).value();
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit usual = std::exchange(limit, {256, limit.rlim_max});
  setrlimit(RLIMIT_NOFILE, &limit);
  {
    const DescriptorReserve for_files(100);
    std::vector<Fd> files;
    while (!is_reserved_descriptor(files.emplace_back(::dup(STDERR_FILENO)).get())) {
    }
    BOOST_TEST(files.back().get() == 256 - 100 - 32);
    for (const std::string& where : {url, iwarp}) {
      BOOST_CHECK_THROW(Client(where).call(null).value(), Error);
    }
    BOOST_TEST(counter("rejected_no_resources") + counter("rejected_handshake") >= 2U);
    BOOST_TEST(early.call(null).status().code == Code::ok);
    files.clear();
    BOOST_TEST(Client(url).call(null).status().code == Code::ok);
  }
  setrlimit(RLIMIT_NOFILE, &usual);
}

BOOST_AUTO_TEST_CASE(a_trickle_does_not_put_off_the_stall_timeout) {
  options.transport.stall_timeout = std::chrono::milliseconds(300);
  serve_tcp();
  const Fd socket = connect();
  send_words(socket, {last | 1 << 20, 1, 0, 2, program_number, 1, 1, 0, 0, 0, 0});
  BOOST_TEST(eventually([&] {
    send(socket.get(), "", 1, MSG_NOSIGNAL);
    return counter("timeouts") == 1;
  }));
}

BOOST_AUTO_TEST_CASE(stopping_waits_until_replies_have_reached_the_peer) {
  options.shutdown_timeout = std::chrono::milliseconds(200);
  serve_tcp();
  const Fd socket = connect();
  const int small = 4096;
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
  // The server's kernel takes all of the reply, and the client's only some.
  send_words(socket, {last | 44, 1, 0, 2, program_number, 1, 2, 0, 0, 0, 0, 200'000});
  BOOST_TEST(reaches("replies", 1));
  BOOST_TEST(!server->stop());
}

BOOST_AUTO_TEST_CASE(silent_sockets_from_one_address_do_not_fill_an_iwarp_backlog) {
  options.accept_backlog = 16;
  options.transport.handshake_timeout = patience;
  serve();
  address = Address::parse("127.0.0.1", Url::parse(url).port.value()).value();
  std::vector<Fd> silent(16);
  std::ranges::generate(silent, [&] { return connect(); });
  BOOST_TEST(reaches("rejected_handshake", 12));
  BOOST_TEST(Client(url, {.source = Address::parse("127.0.0.2")}).call(null).status().ok());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
