// Hand-written XDR routines, and the data that bindings mark.
#include <numeric>

#include "tests/tirpc/svc_fixture.h"

namespace rdmarpc::test {
namespace {

/// Encoding uses it up. Its XDR is that of an opaque which holds the numbers from 0.
struct Cursor {
  u_int count = 0;
  u_int next = 0;
  int runs = 0;
};

bool put_items(XDR* stream, Cursor& cursor) {
  ++cursor.runs;
  while (cursor.next < cursor.count && xdr_u_int(stream, &cursor.next)) {
    ++cursor.next;
  }
  return cursor.next == cursor.count;
}

bool_t xdr_cursor(XDR* stream, Cursor* cursor) {
  u_int size = (cursor->count - cursor->next) * BYTES_PER_XDR_UNIT;
  return xdr_u_int(stream, &size) && put_items(stream, *cursor);
}

/// Leaves room for the size and fills it in afterwards, trusting XDR_SETPOS.
bool_t xdr_cursor_patched(XDR* stream, Cursor* cursor) {
  const u_int start = XDR_GETPOS(stream);
  XDR_SETPOS(stream, start + BYTES_PER_XDR_UNIT);
  const bool ok = put_items(stream, *cursor);
  const u_int end = XDR_GETPOS(stream);
  u_int size = end - start - BYTES_PER_XDR_UNIT;
  XDR_SETPOS(stream, start);
  xdr_u_int(stream, &size);
  XDR_SETPOS(stream, end);
  return ok;
}

/// Frees `got`, and tells whether it held what such a cursor does.
bool has_items(bare& got, u_int count) {
  std::vector<uint32_t> wanted(count);
  std::iota(wanted.begin(), wanted.end(), 0);
  std::ranges::transform(wanted, wanted.begin(), htonl);
  const bool right =
      same(std::as_bytes(std::span(got.bare_val, got.bare_len)), std::as_bytes(std::span(wanted)));
  xdr_free(xdrproc(xdr_bare), &got);
  return right;
}

constexpr std::array<u_int, 5> item_counts{0, 100, 1000, 30'000, 262'144};

// clnt_call() is a macro that evaluates its handle twice.
clnt_stat call_on(const ClientHandle& client, rpcproc_t procedure, xdrproc_t encoder,
                  void* arguments, xdrproc_t decoder, void* results, timeval timeout) {
  return clnt_call(client.get(), procedure, encoder, arguments, decoder, results, timeout);
}

clnt_stat call_run(const ClientHandle& client, int argument, xdrproc_t routine, void* results) {
  return clnt_call(client.get(), RUN, xdrproc(xdr_int), &argument, routine, results, long_wait);
}

bool last_error_has(const char* words) { return strstr(rdmarpc_last_error(), words) != nullptr; }

/// As NFS's READLINK results, it is a union with a string in one arm.
constexpr rdmarpc_binding link_binding{
    BRIDGE, BRIDGE_V1, RUN, 0, RDMARPC_BULK(choice, choice_u.text), 12};
constexpr rdmarpc_options link_options{.bindings = &link_binding, .binding_count = 1};

/// RUN returns a string of that length, or the other arm for a negative one.
void serve_links() {
  set_behaviour([](int length, svc_req& request) -> std::optional<int> {
    std::string path(std::max(length, 0), 'p');
    choice link =
        length < 0 ? choice{RED, {.number = length}} : choice{BLUE, {.text = path.data()}};
    svc_sendreply(request.rq_xprt, xdrproc(xdr_choice), &link);
    return std::nullopt;
  });
}

void check_links(const ClientHandle& client) {
  for (const int length : {0, 1, 4, 1023, 70'001}) {
    choice link{};
    BOOST_TEST_REQUIRE(call_run(client, length, xdrproc(xdr_choice), &link) == RPC_SUCCESS);
    BOOST_TEST((link.choice_u.text == std::string(length, 'p')));
    xdr_free(xdrproc(xdr_choice), &link);
  }
  choice other{};
  BOOST_TEST(call_run(client, -5, xdrproc(xdr_choice), &other) == RPC_SUCCESS);
  BOOST_TEST(other.choice_u.number == -5);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(encoding, SvcFixture)

BOOST_AUTO_TEST_CASE(a_routine_runs_once_for_a_call) {
  serve();
  for (const std::string& urls : {stock_url(), url, url + "," + url}) {
    for (const u_int count : item_counts) {
      Cursor cursor{count};
      bare got{};
      BOOST_TEST(call_on(connect(urls), ECHO_BARE, xdrproc(xdr_cursor), &cursor, xdrproc(xdr_bare),
                         &got, long_wait) == RPC_SUCCESS);
      BOOST_TEST(has_items(got, count), urls << ", " << count << " items");
      BOOST_TEST(cursor.runs == 1);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_routine_runs_once_for_a_batched_call) {
  serve();
  Mailbox<u_int> sizes;
  set_behaviour([&](int size, svc_req&) {
    sizes.put(size);
    return 0;
  });
  for (const std::string& urls : {stock_url(), url, url + "," + url}) {
    for (const u_int count : item_counts) {
      Cursor cursor{count};
      BOOST_TEST(call_on(connect(urls), TAKE, xdrproc(xdr_cursor), &cursor, nullptr, nullptr,
                         timeval{}) == RPC_SUCCESS);
      BOOST_TEST(sizes.take() == count * BYTES_PER_XDR_UNIT);
      BOOST_TEST(cursor.runs == 1);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_routine_runs_once_for_a_reply) {
  serve();
  Mailbox<int> runs;
  set_behaviour([&](int count, svc_req& request) -> std::optional<int> {
    Cursor cursor{static_cast<u_int>(count)};
    svc_sendreply(request.rq_xprt, xdrproc(xdr_cursor), &cursor);
    runs.put(cursor.runs);
    return std::nullopt;
  });
  for (const u_int count : item_counts) {
    bare got{};
    BOOST_TEST(call_run(connect(url), static_cast<int>(count), xdrproc(xdr_bare), &got) ==
               RPC_SUCCESS);
    BOOST_TEST(has_items(got, count));
    BOOST_TEST(runs.take() == 1);
  }
}

BOOST_AUTO_TEST_CASE(native_arguments_that_encoding_uses_up_are_not_sent_short) {
  struct Items {
    Cursor* cursor;
    static void transcode(xdr::Encoder& stream, const Items& self) {
      stream((self.cursor->count - self.cursor->next) * BYTES_PER_XDR_UNIT);
      while (self.cursor->next < self.cursor->count) {
        stream(self.cursor->next++);
      }
    }
    static void transcode(xdr::Decoder& stream, Items& /*self*/) { stream.fail(); }
  };
  serve();
  Cursor cursor{1000};
  const Procedure<Items, xdr::Opaque> echo{BRIDGE, BRIDGE_V1, ECHO_BARE};
  const Status status = Client(url).call(echo, {&cursor}).status();
  BOOST_TEST(status.code == Code::cannot_send);
  BOOST_TEST(status.message().find("transcode") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_routine_may_go_back_to_fill_in_a_count) {
  where = "tcp://127.0.0.1:0";
  serve();
  set_behaviour([](int count, svc_req& request) -> std::optional<int> {
    Cursor cursor{static_cast<u_int>(count)};
    svc_sendreply(request.rq_xprt, xdrproc(xdr_cursor_patched), &cursor);
    return std::nullopt;
  });
  for (const u_int count : item_counts) {
    Cursor cursor{count};
    bare got{};
    BOOST_TEST_REQUIRE(call_on(connect(stock_url()), ECHO_BARE, xdrproc(xdr_cursor_patched),
                               &cursor, xdrproc(xdr_bare), &got, long_wait) == RPC_SUCCESS);
    BOOST_TEST(has_items(got, count));
    BOOST_TEST(call_run(connect_stock(transport->xp_port), static_cast<int>(count),
                        xdrproc(xdr_bare), &got) == RPC_SUCCESS);
    BOOST_TEST(has_items(got, count));
  }

  const auto stays_behind = +[](XDR* stream, Cursor* cursor) -> bool_t {
    return xdr_cursor(stream, cursor) && XDR_SETPOS(stream, 4);
  };
  Cursor cursor{3};
  BOOST_TEST(call_on(connect(url), ECHO_BARE, xdrproc(stays_behind), &cursor, nullptr, nullptr,
                     long_wait) == RPC_CANTENCODEARGS);
  BOOST_TEST(last_error_has("XDR_SETPOS"));
}

BOOST_AUTO_TEST_CASE(going_back_finds_its_place_on_either_side_of_bulk_data) {
  serve();
  const auto corrected = +[](XDR* stream, parcel* value) -> bool_t {
    u_int head = 9;
    if (!xdr_parcel(stream, value)) {
      return FALSE;
    }
    const u_int end = XDR_GETPOS(stream);
    return XDR_SETPOS(stream, 0) && xdr_u_int(stream, &head) && XDR_SETPOS(stream, end - 8) &&
           XDR_PUTBYTES(stream, "ABCDEF", 6) && XDR_SETPOS(stream, end);
  };
  const rdmarpc_binding binding{BRIDGE, BRIDGE_V1, ECHO_PARCEL, RDMARPC_BULK(parcel, data)};
  std::string data(10'001, 'd');
  char tail[] = "abcdefgh";
  parcel sent{1, {static_cast<u_int>(data.size()), data.data()}, tail};
  parcel got{};
  BOOST_TEST_REQUIRE(call_on(connect(url, {.bindings = &binding, .binding_count = 1}), ECHO_PARCEL,
                             xdrproc(corrected), &sent, xdrproc(xdr_parcel), &got,
                             long_wait) == RPC_SUCCESS);
  BOOST_TEST(got.head == 9U);
  BOOST_TEST((std::string(got.data.data_val, got.data.data_len) == data));
  BOOST_TEST(got.tail == "ABCDEFgh");
  xdr_free(xdrproc(xdr_parcel), &got);
}

BOOST_AUTO_TEST_CASE(a_marked_string_goes_in_the_write_chunk) {
  serve(link_options);
  serve_links();
  struct PlacedLink {
    int32_t which;
    xdr::Bulk path;
  };
  const Client native(url);
  const auto link = native.call(procedure<int32_t, PlacedLink>(RUN), 1023);
  BOOST_TEST_REQUIRE(link.status().code == Code::ok);
  BOOST_TEST(same(link->path.bytes, std::vector(1023, std::byte{'p'})));
  BOOST_TEST(native.counters().at("write_chunk_bytes") == 1023U);
  check_links(connect(url, link_options));
  check_links(connect(url));
}

BOOST_AUTO_TEST_CASE(libtirpcs_client_reads_a_marked_string) {
  where = "tcp://127.0.0.1:0";
  serve(link_options);
  serve_links();
  check_links(connect_stock(transport->xp_port));
  check_links(connect(stock_url(), link_options));
}

BOOST_AUTO_TEST_CASE(a_string_may_be_the_whole_of_arguments_and_results) {
  Fixture native;
  native.program.add(procedure<xdr::Bulk, xdr::Bulk>(ECHO_BARE),
                     [](const xdr::Bulk& text) { return text; });
  native.serve();
  const rdmarpc_binding binding{BRIDGE, BRIDGE_V1, ECHO_BARE, RDMARPC_BULK_WHOLE,
                                RDMARPC_BULK_WHOLE};
  const ClientHandle client = connect(native.url, {.bindings = &binding, .binding_count = 1});
  for (std::string text : {std::string(), std::string(8'001, 's')}) {
    char* sent = text.data();
    char* got = nullptr;
    BOOST_TEST_REQUIRE(clnt_call(client.get(), ECHO_BARE, xdrproc(xdr_wrapstring),
                                 static_cast<void*>(&sent), xdrproc(xdr_wrapstring),
                                 static_cast<void*>(&got), long_wait) == RPC_SUCCESS);
    BOOST_TEST((got == text));
    xdr_free(xdrproc(xdr_wrapstring), static_cast<void*>(&got));
  }
  BOOST_TEST(native.counter("read_chunk_bytes") == 8'001U);
  BOOST_TEST(native.counter("write_chunk_bytes") == 8'001U);
  BOOST_TEST(native.counter("long_calls") == 0U);
}

BOOST_AUTO_TEST_CASE(a_binding_that_cannot_be_honoured_is_refused) {
  const std::array twice{link_binding, link_binding};
  const rdmarpc_options ambiguous{.bindings = twice.data(), .binding_count = twice.size()};
  BOOST_TEST_REQUIRE(rdmarpc_svc_create_with(where.c_str(), &ambiguous) == nullptr);
  BOOST_TEST((errno == EINVAL && last_error_has("two bindings")));

  const rdmarpc_binding wrong{BRIDGE, BRIDGE_V1, ECHO_PARCEL, RDMARPC_BULK_WHOLE,
                              RDMARPC_BULK_WHOLE};
  const rdmarpc_options options{.bindings = &wrong, .binding_count = 1};
  serve(options);
  char text[] = "text";
  parcel sent{1, {4, text}, text};
  parcel got{};
  BOOST_TEST(echo_parcel_1(&sent, &got, connect(url, options).get()) == RPC_CANTENCODEARGS);
  BOOST_TEST(last_error_has("RDMARPC_BULK_WHOLE"));
  BOOST_TEST(echo_parcel_1(&sent, &got, connect(url).get()) == RPC_SYSTEMERROR);
}

BOOST_AUTO_TEST_CASE(other_bytes_never_pass_for_placed_data) {
  struct Results {
    uint32_t head;
    xdr::Bulk data;
    std::array<uint32_t, 3> after;
  };
  Fixture native;
  native.program.add(procedure<int32_t, Results>(RUN),
                     [](int32_t) { return Results{1, {std::as_bytes(std::span("data", 4))}, {}}; });
  native.serve();
  // The server places `data`, and the zeros behind it would decode as that and an empty tail.
  const rdmarpc_binding binding{BRIDGE, BRIDGE_V1, RUN, 0, RDMARPC_BULK(parcel, tail)};
  parcel got{};
  BOOST_TEST(call_run(connect(native.url, {.bindings = &binding, .binding_count = 1}), 0,
                      xdrproc(xdr_parcel), &got) == RPC_CANTDECODERES);
  BOOST_TEST(last_error_has("bulk data"));
  xdr_free(xdrproc(xdr_parcel), &got);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
