// What every transport must do. RDMARPC_TEST_URL chooses the one to test.
#include <atomic>

#include "base/address.h"
#include "tests/support/errors.h"
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t mebibyte = size_t{1} << 20;

struct Framed {
  uint32_t before = 0;
  xdr::Bulk first;
  std::string between;
  xdr::Bulk second;
  uint32_t after = 0;
};

constexpr auto echo_bulk = procedure<xdr::Bulk, xdr::Bulk>(1);
constexpr auto echo_opaque = procedure<xdr::Opaque, xdr::Opaque>(2);
constexpr auto echo_framed = procedure<Framed, Framed>(3);
constexpr auto slow = procedure<uint32_t, uint32_t>(4);
constexpr auto slow_bulk = procedure<xdr::Bulk, xdr::Bulk>(5);
constexpr auto once = procedure<uint32_t, xdr::Bulk>(6, false);
constexpr auto produce = procedure<uint32_t, xdr::Bulk>(7);

struct Transport : Fixture {
  Transport() {
    program.add(echo_bulk, [](const xdr::Bulk& sent) { return sent; });
    program.add(echo_opaque, [](const xdr::Opaque& sent) { return sent; });
    program.add(echo_framed, [](const Framed& sent) { return sent; });
    program.add(produce, [](Call& call, uint32_t size) { return call.zeros(size); });
    hold(slow);
    hold(slow_bulk);
    hold(once);
  }

  static bool has_chunks() { return Url::parse(listen_url()).scheme != "tcp"; }

  Bytes some(size_t size, size_t offset = 0) const { return Bytes(data).subspan(offset, size); }

  template <class T>
  void check_echo(const Client& client, const Procedure<T, T>& echo, Bytes sent) {
    const auto result = client.call(echo, {sent});
    BOOST_TEST_REQUIRE(result.status().code == Code::ok, sent.size() << " bytes");
    BOOST_TEST_REQUIRE(same(result->bytes, sent), sent.size() << " bytes came back changed");
  }

  // Each call carries a mebibyte in both directions, and each a different one.
  void check_64_large_calls(const ClientOptions& client_options) {
    const Client one(url, client_options);
    const Client other(url, client_options);
    Mailbox<bool> verdicts;
    for (size_t i = 0; i < 64; ++i) {
      const Bytes sent = some(mebibyte, i * 8);
      (i % 2 == 0 ? one : other)
          .call_async(echo_bulk, {sent},
                      [&, sent](const Result<xdr::Bulk>& result) {
                        verdicts.put(result && same(result->bytes, sent));
                      },
                      {.timeout = 5 * patience});
    }
    for (size_t i = 0; i < 64; ++i) {
      BOOST_TEST(verdicts.take());
    }
  }

  const std::vector<std::byte> data = random_bytes(mebibyte + 8192, 1);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transport, Transport)

BOOST_AUTO_TEST_CASE(sizes_round_trip_as_bulk_and_as_plain_opaques) {
  serve();
  const Client client(url);
  BOOST_TEST(client.call(null).status().code == Code::ok);
  std::vector<size_t> sizes{0, 1, 2, 3, 4, 5, 1023, 8191, 8193, 65537, mebibyte - 1, mebibyte};
  for (size_t size = 3960; size < 4104; size += 3) {
    sizes.push_back(size);
  }
  for (const size_t size : sizes) {
    check_echo(client, echo_bulk, some(size, size % 7));
    check_echo(client, echo_opaque, some(size, size % 5));
  }
  for (const char* name : {"read_chunks", "write_chunks", "reply_chunks", "long_calls"}) {
    BOOST_TEST((counter(name) != 0) == has_chunks(), name);
  }
  BOOST_TEST(counter("connection_faults") == 0);
}

BOOST_AUTO_TEST_CASE(bulk_in_mid_message_keeps_its_place) {
  serve();
  const Client client(url);
  for (const size_t first : {0, 3, 5001}) {
    for (const size_t second : {0, 2, 70001}) {
      for (const size_t text : {1, 9000}) {
        const Framed sent{1, {some(first)}, std::string(text, 'x'), {some(second, 9)}, 2};
        auto result = client.call(echo_framed, sent);
        const Framed& got = result.value();
        BOOST_TEST((got.before == 1 && got.between == sent.between && got.after == 2));
        BOOST_TEST(same(got.first.bytes, sent.first.bytes));
        BOOST_TEST(same(got.second.bytes, sent.second.bytes));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(results_may_be_nothing_but_several_bulks) {
  using Part = xdr::Bounded<xdr::Bulk, 9000>;
  struct Parts {
    std::optional<Part> first;
    std::array<Part, 2> others;
  };
  constexpr auto echo_parts = procedure<Parts, Parts>(8);
  program.add(echo_parts, [](const Parts& sent) { return sent; });
  serve();
  const Client client(url);
  for (const auto first : {std::optional<Part>(), std::optional(Part{some(9000)})}) {
    auto result = client.call(echo_parts, {first, {Part{some(9000, 1)}, Part{some(9000, 2)}}});
    BOOST_TEST(same(result.value().others[0].value.bytes, some(9000, 1)));
    BOOST_TEST(same(result.value().others[1].value.bytes, some(9000, 2)));
  }
}

BOOST_AUTO_TEST_CASE(callback_replies_flow_while_calls_wait_for_memory) {
  constexpr auto ask_back = procedure<xdr::Void, xdr::Bulk>(8);
  program.add(ask_back, [](Call call, xdr::Void) {
    const Peer peer = call.peer();
    peer.call_async(null, {},
                    [waiting = std::make_shared<Call>(std::move(call))](const auto&) {
                      waiting->reply(xdr::Bulk{});
                    },
                    {.timeout = 5 * patience});
  });
  options.pool_budget = 4 * mebibyte;
  serve();
  const Client client(url);
  client.call(null).value();
  for (int i = 0; i < 8; ++i) {
    start(client, ask_back);
  }
  for (int i = 0; i < 8; ++i) {
    BOOST_TEST(ended.take() == Code::ok);
  }
}

BOOST_AUTO_TEST_CASE(inline_thresholds_may_differ_at_each_end) {
  options.transport.inline_send = 256 << 10;
  options.transport.inline_receive = 2 << 10;
  options.transport.credits = 4;
  serve();
  for (const uint32_t threshold : {1 << 10, 256 << 10}) {
    const Client client(
        url, {.transport = {.credits = 4, .inline_send = threshold, .inline_receive = threshold}});
    for (const size_t size : {900, 1000, 2047, 200'001, 262'144}) {
      check_echo(client, echo_bulk, some(size));
      check_echo(client, echo_opaque, some(size));
    }
  }
}

BOOST_AUTO_TEST_CASE(zeros_never_show_an_earlier_reply) {
  options.shards = 1;
  serve();
  const Client client(url);
  const std::vector<std::byte> zeros(mebibyte);
  for (const uint32_t size : {600'000, 600'000, 1 << 20, 700'001}) {
    BOOST_TEST(same(client.call(produce, size).value().bytes, Bytes(zeros).first(size)));
    check_echo(client, echo_opaque, some(size == 600'000 ? 3000 : mebibyte));
  }
}

BOOST_AUTO_TEST_CASE(more_calls_than_credits_all_finish) {
  options.transport.credits = 8;
  serve();
  const Client client(url);
  for (int i = 0; i < 500; ++i) {
    start(client, null);
  }
  for (int i = 0; i < 500; ++i) {
    BOOST_TEST_REQUIRE(ended.take() == Code::ok);
  }
  BOOST_TEST(counter("calls") == 500);
}

BOOST_AUTO_TEST_CASE(replies_may_come_late_and_out_of_order) {
  serve();
  const Client client(url);
  client.call(null).value();
  Mailbox<std::pair<uint32_t, uint32_t>> answers;
  for (uint32_t i = 0; i < 3; ++i) {
    client.call_async(slow, i,
                      [&, i](const Result<uint32_t>& result) { answers.put({i, *result}); });
  }
  std::array calls{held.take(), held.take(), held.take()};
  for (uint32_t i = 3; i-- > 0;) {
    calls[i].reply(100 + i);
    BOOST_TEST((answers.take() == std::pair(i, 100 + i)));
  }
}

BOOST_AUTO_TEST_CASE(many_threads_share_a_client) {
  serve();
  const Client client(url);
  std::atomic<int> right{0};
  std::vector<std::jthread> threads(4);
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([&, i] {
      for (size_t call = 0; call < 50; ++call) {
        const Bytes sent = some(call * 211, i);
        const auto result = client.call(echo_bulk, {sent}, {.max_bulk = sent.size()});
        right += result && same(result->bytes, sent) ? 1 : 0;
      }
    });
  }
  threads.clear();
  BOOST_TEST(right == 200);
}

BOOST_AUTO_TEST_CASE(a_send_queue_of_4_carries_64_large_calls) {
  options.transport.send_queue_depth = 4;
  serve();
  check_64_large_calls({.transport = {.send_queue_depth = 4}});
  BOOST_TEST((counter("send_queue_waits") != 0) == has_chunks());
}

BOOST_AUTO_TEST_CASE(a_pool_that_fits_one_call_carries_64) {
  options.pool_budget = 2 * (mebibyte + 4096) - 1;
  BOOST_CHECK_THROW(options.validate(), InvalidArgument);
  ++options.pool_budget;
  serve();
  check_64_large_calls({});
  BOOST_TEST(counter("pool_waits") != 0);
  BOOST_TEST(counter("pool_bytes") <= options.pool_budget);
}

BOOST_AUTO_TEST_CASE(a_call_past_the_payload_limit_fails_and_the_next_works) {
  options.transport.max_payload = 64 << 10;
  serve();
  const Client client(url);
  const Code refusal = has_chunks() ? Code::err_chunk : Code::connection_lost;
  BOOST_TEST(client.call(echo_bulk, {some(128 << 10)}).status().code == refusal);
  BOOST_TEST(client.call(echo_bulk, {data}).status().code == Code::cannot_send);
  BOOST_TEST(client.call(produce, 128 << 10).status().code == Code::system_err);
  check_echo(client, echo_bulk, some(64 << 10));
}

BOOST_AUTO_TEST_CASE(a_timeout_ends_the_call_and_its_late_reply_is_ignored) {
  serve();
  const Client client(url);
  client.call(null).value();
  BOOST_TEST(client.call(slow, 1, {.timeout = 200ms}).status().code == Code::timed_out);
  held.take().reply(uint32_t{1});
  check_echo(client, echo_bulk, some(10));
  BOOST_TEST(counter("connections_opened") == 1);
}

BOOST_AUTO_TEST_CASE(a_timeout_with_memory_exposed_closes_the_connection) {
  serve();
  const Client client(url);
  check_echo(client, echo_bulk, some(9000));
  start(client, slow_bulk, {some(9000)}, {.timeout = 1s});
  Call late = held.take();
  BOOST_TEST(ended.take() == Code::timed_out);
  late.reply(xdr::Bulk{some(9000)});
  check_echo(client, echo_bulk, some(9000));
  BOOST_TEST(counter("connections_opened") == (has_chunks() ? 2 : 1));
}

BOOST_AUTO_TEST_CASE(a_call_may_be_answered_after_its_connection_or_server_is_gone) {
  options.shutdown_timeout = 0ms;
  serve();
  std::optional<Client> client(url);
  client->call(null).value();
  start(*client, slow_bulk, {some(50'000)});
  start(*client, slow_bulk, {some(50'000)});
  std::array calls{held.take(), held.take()};
  const Peer peer = calls[0].peer();
  client.reset();
  BOOST_TEST(ended.take() == Code::connection_lost);
  BOOST_TEST(reaches("connections_closed", 1));
  for (Call& call : calls) {
    xdr::Bulk arguments;
    BOOST_TEST((call.decode(arguments) && same(arguments.bytes, some(50'000))));
    call.reply(arguments);
    server.reset();
  }
  BOOST_TEST(peer.call(null).status().code == Code::connection_lost);
}

BOOST_AUTO_TEST_CASE(a_source_port_serves_one_connection_to_a_server) {
  serve();
  const Address host = *Address::parse(Url::parse(url).host);
  for (const Address& from : {host, wildcard(host.family())}) {
    ClientOptions fixed;
    std::optional<Client> first;
    // A port that was free on the listener's address may be in use on another, or taken since.
    for (int attempt = 1; !first; ++attempt) {
      fixed.source = from.with_port(*Server().listen(listen_url()).port);
      try {
        first.emplace(url, fixed);
      } catch (const Error& error) {
        BOOST_REQUIRE_MESSAGE(error.cause() == EADDRINUSE && attempt < 10, error.what());
      }
    }
    CHECK_FAILS(Client(url, fixed), "source port is in use");
    BOOST_TEST(first->call(null).status().code == Code::ok);
  }
}

BOOST_AUTO_TEST_CASE(the_server_calls_back_on_the_clients_connection) {
  serve();
  Client client(url);
  Program callbacks("callbacks", program_number, 1);
  callbacks.add(slow, [](uint32_t value) { return value + 1; });
  client.add(std::move(callbacks));
  start(client, slow, 0, {.xid = 7});
  Call call = held.take();

  // The xid is that of the call in flight, and there are more callbacks than credits.
  BOOST_TEST(call.peer().call(slow, 41, {.xid = 7}).value() == 42U);
  for (int i = 0; i < 20; ++i) {
    start(call.peer(), null);
  }
  for (int i = 0; i < 20; ++i) {
    BOOST_TEST(ended.take() == Code::ok);
  }
  BOOST_TEST(call.peer().call(echo_bulk, {some(8)}).status().code == Code::proc_unavail);
  call.reply(uint32_t{0});
  BOOST_TEST(ended.take() == Code::ok);
}

BOOST_AUTO_TEST_CASE(a_retransmission_on_a_new_connection_gets_the_first_reply) {
  serve();
  const Client first(url);
  const Client second(url);
  start(first, once, 5, {.xid = 99});
  Call running = held.take();
  running.peer().close("the test cuts it");
  BOOST_TEST(ended.take() == Code::connection_lost);

  Mailbox<bool> verdicts;
  const auto retransmit = [&](const Client& client) {
    client.call_async(
        once, 5,
        [&](const Result<xdr::Bulk>& result) { verdicts.put(same(result->bytes, some(20'001))); },
        {.xid = 99});
  };
  retransmit(second);
  BOOST_TEST(reaches("reply_cache_hits", 1));
  BOOST_TEST(verdicts.size() == 0);
  running.reply(xdr::Bulk{some(20'001)});
  BOOST_TEST(verdicts.take());
  retransmit(first);
  BOOST_TEST(verdicts.take());
  BOOST_TEST(held.size() == 0);
}

BOOST_AUTO_TEST_CASE(stopping_finishes_the_calls_in_flight) {
  serve();
  const Client idle(url);
  const Client client(url);
  idle.call(null).value();
  start(client, slow_bulk, {some(8)});
  Call call = held.take();
  bool finished_all = false;
  std::jthread stopper([&] { finished_all = server->stop(); });
  BOOST_TEST(reaches("connections_closed", 1));
  call.reply(xdr::Bulk{some(300'000)});
  BOOST_TEST(ended.take() == Code::ok);
  stopper.join();
  BOOST_TEST(finished_all);
}

BOOST_AUTO_TEST_CASE(a_call_cut_short_by_stopping_gets_no_error_reply) {
  options.shutdown_timeout = 50ms;
  serve();
  const Client client(url);
  start(client, slow);
  std::optional<Call> call = held.take();
  BOOST_TEST(!server->stop());
  call.reset();
  BOOST_TEST(ended.take() == Code::connection_lost);
}

BOOST_AUTO_TEST_CASE(an_idle_connection_is_closed_and_the_next_call_makes_another) {
  options.transport.idle_timeout = 1s;
  serve();
  const Client client(url);
  BOOST_TEST(eventually([&] { return client.counters().at("connections_closed") == 1; }));
  BOOST_TEST(client.call(null).status().code == Code::ok);
  BOOST_TEST(counter("connection_faults") == 0);
}

BOOST_AUTO_TEST_CASE(the_allow_list_and_the_connection_limit_refuse_peers) {
  options.max_connections_per_address = 1;
  serve();
  const auto is_refused = [&] {
    try {
      return !Client(url).call(null);
    } catch (const Error&) {
      return true;
    }
  };
  const Client client(url);
  client.call(null).value();
  BOOST_TEST(is_refused());
  BOOST_TEST(reaches("rejected_too_many", 1));

  server->set_allowed({Network::parse("192.0.2.0/24")});
  BOOST_TEST(reaches("connections_closed", 1));
  BOOST_TEST(is_refused());
  BOOST_TEST(reaches("rejected_not_allowed", 1));
  BOOST_TEST(counter("calls") == 1);
}

BOOST_AUTO_TEST_CASE(set_up_errors_name_their_cause) {
  serve();
  CHECK_FAILS(server->listen(url), "in use");
  server.reset();
  CHECK_FAILS(Client{url}, "refused");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
