// rpcgen's code and native code understand each other, and the system's protocols are served.
#include "tests/tirpc/svc_fixture.h"

// clang-format off
#include <mount.h>
#include <spray.h>
// clang-format on

extern "C" void mountprog_1(svc_req*, SVCXPRT*);
extern "C" void sprayprog_1(svc_req*, SVCXPRT*);

bool_t echo_parcel_1_svc(parcel* argument, parcel* result, svc_req* /*request*/) {
  *result = std::exchange(*argument, {});
  return TRUE;
}

bool_t echo_bare_1_svc(bare* argument, bare* result, svc_req* /*request*/) {
  *result = std::exchange(*argument, {});
  return TRUE;
}

int bridge_1_freeresult(SVCXPRT* /*transport*/, xdrproc_t routine, caddr_t result) {
  xdr_free(routine, result);
  return TRUE;
}

namespace {

char answered;
spraycumul sprayed;
std::deque<std::string> mounted;

}  // namespace

void* sprayproc_spray_1_svc(sprayarr* /*data*/, svc_req* /*request*/) {
  ++sprayed.counter;
  return nullptr;
}

spraycumul* sprayproc_get_1_svc(void* /*none*/, svc_req* /*request*/) { return &sprayed; }

void* sprayproc_clear_1_svc(void* /*none*/, svc_req* /*request*/) {
  sprayed = {};
  return &answered;
}

void* mountproc_null_1_svc(void* /*none*/, svc_req* /*request*/) { return &answered; }

fhstatus* mountproc_mnt_1_svc(dirpath* path, svc_req* /*request*/) {
  static fhstatus result;
  result.fhs_status = **path == '/' ? 0 : ENOENT;
  std::ranges::fill(result.fhstatus_u.fhs_fhandle, 'h');
  if (result.fhs_status == 0) {
    mounted.emplace_back(*path);
  }
  return &result;
}

mountlist* mountproc_dump_1_svc(void* /*none*/, svc_req* /*request*/) {
  static std::deque<mountbody> entries;
  static mountlist result;
  static char host[] = "client";
  entries.clear();
  result = nullptr;
  for (std::string& path : mounted) {
    result = &entries.emplace_back(mountbody{host, path.data(), result});
  }
  return &result;
}

void* mountproc_umnt_1_svc(dirpath* path, svc_req* /*request*/) {
  std::erase(mounted, *path);
  return &answered;
}

void* mountproc_umntall_1_svc(void* /*none*/, svc_req* /*request*/) {
  mounted.clear();
  return &answered;
}

exports* mountproc_export_1_svc(void* /*none*/, svc_req* /*request*/) {
  static char path[] = "/srv";
  static char who[] = "everyone";
  static groupnode group{who, nullptr};
  static exportnode entry{path, &group, nullptr};
  static exports result = &entry;
  return &result;
}

exports* mountproc_exportall_1_svc(void* none, svc_req* request) {
  return mountproc_export_1_svc(none, request);
}

namespace rdmarpc::test {
namespace {

template <class Data>
struct Parcel {
  uint32_t head;
  Data data;
  xdr::Bounded<std::string, 64> tail;
};

template <class Data>
constexpr auto echo_parcel = procedure<Parcel<Data>, Parcel<Data>>(ECHO_PARCEL);

constexpr std::array<rdmarpc_binding, 2> bindings{{
    {BRIDGE, BRIDGE_V1, ECHO_PARCEL, RDMARPC_BULK(parcel, data), RDMARPC_BULK(parcel, data), 76},
    {BRIDGE, BRIDGE_V1, ECHO_BARE, RDMARPC_BULK_WHOLE, RDMARPC_BULK_WHOLE, 0},
}};
constexpr rdmarpc_options bound{.bindings = bindings.data(), .binding_count = bindings.size()};

const size_t payload_limit = TransportOptions().max_payload;

// Every size around the places where the way of sending changes, each from another offset.
std::vector<Bytes> samples() {
  static const std::vector<std::byte> data = random_bytes(payload_limit + 8, 1);
  std::vector<Bytes> result;
  for (const auto& [first, last] : {std::pair<size_t, size_t>{0, 9},
                                    {3940, 4100},
                                    {65534, 65537},
                                    {payload_limit - 3, payload_limit}}) {
    for (size_t size = first; size <= last; ++size) {
      result.push_back(Bytes(data).subspan(result.size() % 7, size));
    }
  }
  return result;
}

char* chars(Bytes bytes) { return const_cast<char*>(reinterpret_cast<const char*>(bytes.data())); }
Bytes bytes(const char* data, size_t size) { return std::as_bytes(std::span(data, size)); }

void check_rpcgen_client(const ClientHandle& client) {
  for (const Bytes data : samples()) {
    char tail[] = "after";
    const auto size = static_cast<u_int>(data.size());
    parcel sent{size, {size, chars(data)}, tail};
    parcel got{};
    BOOST_TEST_REQUIRE(echo_parcel_1(&sent, &got, client.get()) == RPC_SUCCESS, "size " << size);
    BOOST_TEST_REQUIRE((got.head == size && got.tail == std::string(tail) &&
                        same(bytes(got.data.data_val, got.data.data_len), data)),
                       "size " << size);
    BOOST_REQUIRE(clnt_freeres(client.get(), xdrproc(xdr_parcel), &got));
  }
}

template <class Data>
void check_native_client(const std::string& url) {
  const Client client(url);
  for (const Bytes data : samples()) {
    const auto got = client.call(echo_parcel<Data>, {7, {data}, {"after"}});
    BOOST_TEST_REQUIRE(got.status().code == Code::ok, "size " << data.size());
    BOOST_TEST_REQUIRE(
        (got->head == 7 && got->tail.value == "after" && same(got->data.bytes, data)),
        "size " << data.size());
  }
}

template <class Data>
struct NativeEcho : Fixture {
  NativeEcho() {
    program.add(echo_parcel<Data>, [](const Parcel<Data>& sent) { return sent; });
    serve();
  }
};

enum class Colour { red = RED, blue = BLUE };

struct Choice {
  Colour which{};
  int64_t number = 0;
  std::string text;

  static void transcode(auto& stream, auto& self) {
    stream(self.which);
    if (self.which == Colour::red) {
      stream(self.number);
    } else {
      stream(self.text);
    }
  }
};

struct Point {
  int32_t x;
  int32_t y;
};

struct Scalars {
  int32_t i;
  uint32_t u;
  int64_t h;
  uint64_t uh;
  float f;
  double d;
  bool b;
  Colour e;
  // XDR has nothing shorter than a word, and rpcgen's long is one.
  int32_t c;
  int32_t s;
  int32_t l;
};

struct Node {
  int32_t value;
  std::unique_ptr<Node> next;
};

template <class Chain>
struct Everything {
  Scalars numbers;
  std::array<std::byte, 5> fixed;
  xdr::Bounded<std::vector<std::byte>, 9> variable;
  std::string text;
  std::array<Point, 2> pair;
  xdr::Bounded<std::vector<Point>, 3> points;
  std::vector<bool> flags;
  std::optional<Point> some;
  std::unique_ptr<Point> none;
  std::vector<Choice> choices;
  std::array<std::optional<double>, 2> maybes;
  Chain chain;
};

std::vector<std::byte> rpcgen_encoding(size_t chain_length) {
  char text[] = "seven..";
  std::array<point, 3> points{{{1, -2}, {3, 4}, {5, 6}}};
  std::array<bool_t, 2> flags{TRUE, FALSE};
  std::array<choice, 3> choices{{{RED, {.number = -5}},
                                 {BLUE, {.text = text}},
                                 {static_cast<colour>(3), {.text = text + 4}}}};
  std::vector<node> chain(chain_length);
  for (size_t i = 0; i < chain_length; ++i) {
    chain[i] = {static_cast<int>(i), i + 1 < chain_length ? &chain[i + 1] : nullptr};
  }
  everything value{{INT32_MIN, UINT32_MAX, INT64_MIN + 1, UINT64_MAX - 1, -1.5F, 1e-300, TRUE, BLUE,
                    'c', -3, -4},
                   {1, 2, 3, 4, 5},
                   {6, text},
                   text,
                   {points[0], points[1]},
                   {3, points.data()},
                   {2, flags.data()},
                   &points[2],
                   nullptr,
                   {3, choices.data()},
                   {{TRUE, {2.5}}, {FALSE, {}}},
                   chain.data()};
  std::vector<std::byte> encoded(xdr_sizeof(xdrproc(xdr_everything), &value));
  XDR stream{};
  xdrmem_create(&stream, chars(encoded), static_cast<u_int>(encoded.size()), XDR_ENCODE);
  BOOST_REQUIRE(xdr_everything(&stream, &value));
  return encoded;
}

template <class Chain>
Everything<Chain> decode_and_compare(Bytes encoded) {
  Everything<Chain> value{};
  xdr::Decoder decoder(encoded);
  BOOST_REQUIRE(decoder(value) && decoder.rest().empty());
  std::vector<std::byte> again(encoded.size());
  xdr::Encoder encoder(again);
  encoder(value);
  BOOST_TEST((encoder.ok() && encoder.size() == encoded.size() && same(again, encoded)));
  return value;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compatibility, SvcFixture)

BOOST_AUTO_TEST_CASE(an_rpcgen_server_without_a_binding) {
  serve();
  check_rpcgen_client(connect(url));
  check_native_client<xdr::Opaque>(url);
}

BOOST_AUTO_TEST_CASE(an_rpcgen_server_with_a_binding) {
  serve(bound);
  check_rpcgen_client(connect(url, bound));
  check_rpcgen_client(connect(url));
  check_native_client<xdr::Bulk>(url);
}

BOOST_AUTO_TEST_CASE(a_native_server_without_bulk) {
  const NativeEcho<xdr::Opaque> native;
  check_rpcgen_client(connect(native.url));
  BOOST_TEST(native.counter("reply_chunks") > 0U);
  BOOST_TEST(native.counter("write_chunks") == 0U);
  check_native_client<xdr::Opaque>(native.url);
}

BOOST_AUTO_TEST_CASE(a_native_server_with_bulk) {
  NativeEcho<xdr::Bulk> native;
  check_rpcgen_client(connect(native.url, bound));
  BOOST_TEST(native.counter("read_chunks") > 0U);
  BOOST_TEST(native.counter("write_chunks") > 0U);
  BOOST_TEST(native.counter("long_calls") + native.counter("reply_chunks") == 0U);
  check_native_client<xdr::Bulk>(native.url);
  check_rpcgen_client(connect_stock(*native.server->listen("tcp://127.0.0.1:0").port));
}

BOOST_AUTO_TEST_CASE(a_dispatch_function_in_a_native_server) {
  Fixture native;
  native.program = rpcgen_program("bridge", BRIDGE, BRIDGE_V1, bridge_1, bindings);
  native.serve();
  const ClientHandle client = connect(native.url, bound);
  const Bytes data = samples().back();
  bare sent{static_cast<u_int>(data.size()), chars(data)};
  bare got{};
  BOOST_TEST(echo_bare_1(&sent, &got, client.get()) == RPC_SUCCESS);
  BOOST_TEST(same(bytes(got.bare_val, got.bare_len), data));
  xdr_free(xdrproc(xdr_bare), &got);
  BOOST_TEST(native.counter("write_chunk_bytes") == data.size());
  check_rpcgen_client(client);
}

BOOST_AUTO_TEST_CASE(a_handwritten_routine_may_put_bytes_in_any_pieces) {
  serve();
  const auto in_pieces = +[](XDR* stream, void*) -> bool_t {
    u_int size = 12;
    return xdr_u_int(stream, &size) && XDR_PUTBYTES(stream, "a", 1) &&
           XDR_PUTBYTES(stream, "bcdefghij", 9) && XDR_GETPOS(stream) == 14 &&
           XDR_PUTBYTES(stream, "kl", 2);
  };
  bare got{};
  BOOST_TEST(clnt_call(connect(url).get(), ECHO_BARE, xdrproc(in_pieces), nullptr,
                       xdrproc(xdr_bare), &got, long_wait) == RPC_SUCCESS);
  BOOST_TEST(std::string(got.bare_val, got.bare_len) == "abcdefghijkl");
  xdr_free(xdrproc(xdr_bare), &got);
}

BOOST_AUTO_TEST_CASE(every_xdr_type_has_rpcgens_bytes) {
  const auto value = decode_and_compare<std::unique_ptr<Node>>(rpcgen_encoding(3));
  const Scalars& n = value.numbers;
  BOOST_TEST((n.i == INT32_MIN && n.u == UINT32_MAX && n.h == INT64_MIN + 1 &&
              n.uh == UINT64_MAX - 1 && n.f == -1.5F && n.d == 1e-300 && n.b &&
              n.e == Colour::blue && n.c == 'c' && n.s == -3 && n.l == -4));
  BOOST_TEST((value.fixed[4] == std::byte{5} && value.variable.value.size() == 6));
  BOOST_TEST((value.text == "seven.." && value.pair[0].y == -2 && value.points.value.at(2).x == 5));
  BOOST_TEST((value.flags == std::vector{true, false} && value.some->y == 6 && !value.none));
  BOOST_TEST((value.choices.at(0).number == -5 && value.choices.at(2).text == "n.."));
  BOOST_TEST((value.maybes[0] == 2.5 && !value.maybes[1] && value.chain->next->next->value == 2));

  constexpr size_t length = xdr::Decoder::max_depth * 3;
  const auto list = decode_and_compare<xdr::List<int32_t>>(rpcgen_encoding(length)).chain.items;
  BOOST_TEST((list.size() == length && list.back() == length - 1));
}

BOOST_AUTO_TEST_CASE(spray_is_served_unedited) {
  serve({}, [&] { BOOST_REQUIRE(svc_reg(transport, SPRAYPROG, SPRAYVERS, sprayprog_1, nullptr)); });
  const ClientHandle client(rdmarpc_clnt_create(url.c_str(), SPRAYPROG, SPRAYVERS));
  BOOST_REQUIRE(client && sprayproc_clear_1(nullptr, client.get()) != nullptr);
  std::array<char, SPRAYMAX> data{};
  for (u_int i = 0; i < 200; ++i) {
    sprayarr packet{i % 10 == 0 ? SPRAYMAX : i, data.data()};
    BOOST_TEST_REQUIRE(clnt_call(client.get(), SPRAYPROC_SPRAY, xdrproc(xdr_sprayarr), &packet,
                                 xdrproc(xdr_void), nullptr, timeval{}) == RPC_TIMEDOUT);
  }
  const spraycumul* total = sprayproc_get_1(nullptr, client.get());
  BOOST_TEST((total != nullptr && total->counter == 200));
}

BOOST_AUTO_TEST_CASE(mount_is_served_unedited) {
  serve({}, [&] { BOOST_REQUIRE(svc_register(transport, MOUNTPROG, MOUNTVERS, mountprog_1, 0)); });
  const ClientHandle client = patient(rdmarpc_clnt_create(url.c_str(), MOUNTPROG, MOUNTVERS));
  const auto mount = [&](std::string path) {
    char* text = path.data();
    const fhstatus* status = mountproc_mnt_1(&text, client.get());
    BOOST_REQUIRE(status != nullptr);
    return *status;
  };
  BOOST_TEST(mount("relative").fhs_status == u_int{ENOENT});
  for (int i = 0; i < 20; ++i) {
    BOOST_TEST(mount("/" + std::string(1000 + i, 'p')).fhstatus_u.fhs_fhandle[FHSIZE - 1] == 'h');
  }
  mountlist* const list = mountproc_dump_1(nullptr, client.get());
  BOOST_REQUIRE(list != nullptr);
  size_t length = 1020;
  for (const mountbody* entry = *list; entry != nullptr; entry = entry->ml_next) {
    BOOST_TEST(strlen(entry->ml_directory) == length--);
  }
  BOOST_TEST(length == 1000U);
  clnt_freeres(client.get(), xdrproc(xdr_mountlist), static_cast<void*>(list));

  exports* const offered = mountproc_export_1(nullptr, client.get());
  BOOST_REQUIRE(offered != nullptr);
  BOOST_TEST(std::string((*offered)->ex_groups->gr_name) == "everyone");
  clnt_freeres(client.get(), xdrproc(xdr_exports), static_cast<void*>(offered));
  BOOST_REQUIRE(mountproc_umntall_1(nullptr, client.get()) != nullptr);
  BOOST_TEST((*mountproc_dump_1(nullptr, client.get()) == nullptr));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
