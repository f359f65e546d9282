// The wire formats, against libtirpc where it has them and against the RFCs' bytes elsewhere.
#include <rpc/rpc.h>

#include <boost/test/unit_test.hpp>

#include "rdmarpc/error.h"
#include "rpc/auth_sys.h"
#include "rpc/message.h"
#include "rpc/private_data.h"
#include "rpc/rdma_header.h"
#include "rpc/record.h"

namespace rdmarpc {
namespace {

using Buffer = std::vector<std::byte>;

template <class... T>
Buffer encoded(const T&... values) {
  Buffer bytes(xdr::size_of(values...));
  xdr::Encoder encoder(bytes);
  encoder(values...);
  BOOST_REQUIRE(encoder.ok());
  return bytes;
}

Buffer words(std::initializer_list<uint32_t> values) {
  Buffer bytes;
  for (const uint32_t value : values) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes.push_back(static_cast<std::byte>(value >> shift));
    }
  }
  return bytes;
}

template <class Function>
Buffer by_libtirpc(Function function) {
  Buffer bytes(1024);
  XDR stream;
  xdrmem_create(&stream, reinterpret_cast<char*>(bytes.data()), 1024, XDR_ENCODE);
  BOOST_REQUIRE(function(&stream));
  bytes.resize(xdr_getpos(&stream));
  return bytes;
}

enum class Colour { red, green = -2 };

struct Node {
  int32_t value = 0;
  std::unique_ptr<Node> next;
};

struct Choice {
  bool has_text = false;
  std::string text;

  static void transcode(auto& stream, auto& self) {
    stream(self.has_text);
    if (self.has_text) {
      stream(self.text);
    }
  }
};

struct Everything {
  int32_t integer = 0;
  uint64_t hyper = 0;
  float single = 0;
  double real = 0;
  Colour colour{};
  std::array<std::byte, 3> fixed{};
  std::vector<uint32_t> array;
  std::optional<int64_t> optional;
  Choice choice;
  xdr::Bulk bulk;
};

struct Sized {
  std::optional<uint64_t> number;
  xdr::Bounded<std::vector<uint32_t>, 3> array;
  xdr::Bounded<xdr::Bulk, 10> bulk;
};
static_assert(xdr::max_extent<Sized>().stream == 32 && xdr::max_extent<Sized>().bulk == 12);
static_assert(xdr::max_extent<Node>().stream == xdr::unbounded);

struct Limits {
  uint32_t max_length = 0;
};

struct Label {
  [[maybe_unused]] static constexpr uint32_t max_length = 1;
  std::string value;
  uint32_t flags = 0;
};

rpc::RdmaHeaderFault fault_of(const Buffer& message) {
  xdr::Decoder decoder(message);
  rpc::RdmaHeader header;
  return rpc::decode_rdma_header(decoder, {.max_chunks = 2, .max_segments = 1}, header);
}

}  // namespace

BOOST_AUTO_TEST_CASE(xdr_matches_libtirpc_and_refuses_every_truncation) {
  std::string data = "hello";
  Everything value{-5,
                   1ULL << 40,
                   1.5F,
                   -2.25,
                   Colour::green,
                   {std::byte{1}, std::byte{2}, std::byte{3}},
                   {7, 8},
                   -9,
                   {true, "ab"},
                   {std::as_bytes(std::span(data))}};
  const Buffer expected = by_libtirpc([&](XDR* out) {
    enum_t green = -2;
    bool_t yes = TRUE;
    u_int count = 2;
    u_int size = 5;
    char* text = value.choice.text.data();
    char* bytes = data.data();
    return xdr_int(out, &value.integer) && xdr_uint64_t(out, &value.hyper) &&
           xdr_float(out, &value.single) && xdr_double(out, &value.real) && xdr_enum(out, &green) &&
           xdr_opaque(out, reinterpret_cast<char*>(value.fixed.data()), 3) &&
           xdr_u_int(out, &count) && xdr_u_int(out, &value.array[0]) &&
           xdr_u_int(out, &value.array[1]) && xdr_bool(out, &yes) &&
           xdr_int64_t(out, &*value.optional) && xdr_bool(out, &yes) && xdr_string(out, &text, 9) &&
           xdr_bytes(out, &bytes, &size, 9);
  });
  BOOST_TEST((encoded(value) == expected));

  Everything decoded;
  BOOST_TEST(xdr::Decoder(expected)(decoded));
  BOOST_TEST((encoded(decoded) == expected));
  for (size_t size = 0; size < expected.size(); ++size) {
    BOOST_TEST(!xdr::Decoder(Bytes(expected).first(size))(decoded), size);
  }
}

BOOST_AUTO_TEST_CASE(xdr_decoding_is_bounded) {
  const auto accepts = []<class T>(T value, const Buffer& bytes) {
    return xdr::Decoder(bytes)(value);
  };
  BOOST_TEST(!accepts(bool{}, words({2})));
  BOOST_TEST(!accepts(std::string{}, words({0xffffffff, 0})));
  BOOST_TEST(!accepts(std::vector<xdr::Void>{}, words({0xffffffff})));
  BOOST_TEST(accepts(xdr::Bounded<std::string, 4>{}, words({4, 0})));
  BOOST_TEST(!accepts(xdr::Bounded<std::string, 3>{}, words({4, 0})));

  const auto list = [](size_t links) {
    Buffer bytes((links + 1) * 8);
    for (size_t i = 0; i < links; ++i) {
      bytes[i * 8 + 7] = std::byte{1};
    }
    return bytes;
  };
  BOOST_TEST(accepts(Node{}, list(xdr::Decoder::max_depth)));
  BOOST_TEST(!accepts(Node{}, list(xdr::Decoder::max_depth + 1)));
}

BOOST_AUTO_TEST_CASE(xdr_takes_no_struct_for_bounded_by_the_names_of_its_members) {
  BOOST_TEST((encoded(Limits{7}) == words({7})));
  const Buffer bytes = encoded(Label{"abcd", 7});
  BOOST_TEST((bytes == words({4, 0x61626364, 7})));
  Label label;
  BOOST_TEST(xdr::Decoder(bytes)(label));
  BOOST_TEST(label.flags == 7U);

  struct Derived : xdr::Bounded<std::string, 3> {};
  BOOST_TEST(!xdr::Decoder(bytes)(Derived{}));
}

BOOST_AUTO_TEST_CASE(xdr_uses_a_transcode_that_only_decodes) {
  struct Second {
    uint32_t word = 0;

    static void transcode(xdr::Decoder& stream, Second& self) { stream(uint32_t{}, self.word); }
  };
  const Buffer bytes = words({1, 2});
  Second second;
  BOOST_TEST(xdr::Decoder(bytes)(second));
  BOOST_TEST(second.word == 2U);
}

BOOST_AUTO_TEST_CASE(xdr_elements_far_larger_than_their_encoding_are_bounded) {
  using Large = std::optional<std::array<std::byte, 65536>>;
  const auto decodes = []<class T>(T value, const auto& sent) {
    Buffer bytes(xdr::size_of(sent));
    xdr::Encoder{bytes}(sent);
    return xdr::Decoder(bytes)(value);
  };
  // Zero stands for an absent Large, and `true, 0` for a pointer to one.
  struct Pointer {
    bool present = true;
    uint32_t absent = 0;
  };
  for (const size_t count : {32, 1000}) {
    const std::vector<uint32_t> absent(count);
    const bool modest = count == 32;
    BOOST_TEST(decodes(std::vector<Large>{}, absent) == modest);
    BOOST_TEST(decodes(xdr::List<Large>{}, xdr::List<uint32_t>{absent}) == modest);
    BOOST_TEST(decodes(std::vector<std::unique_ptr<Large>>{}, std::vector<Pointer>(count)) ==
               modest);
  }
  BOOST_TEST(decodes(std::vector<std::optional<std::string>>{}, std::vector<uint32_t>(1 << 18)));
}

BOOST_AUTO_TEST_CASE(an_encoder_stays_within_its_space_and_tells_the_need) {
  Buffer bytes(16, std::byte{0xee});
  xdr::Encoder encoder({bytes.data(), 8});
  encoder(uint32_t{1}, std::string("hello"));
  BOOST_TEST(!encoder.ok());
  BOOST_TEST(encoder.size() == 16);
  BOOST_TEST((bytes == words({1, 5, 0xeeeeeeee, 0xeeeeeeee})));

  xdr::Encoder bounded(bytes);
  bounded(xdr::Bounded<std::string, 2>{"abc"});
  BOOST_TEST(!bounded.ok());
}

BOOST_AUTO_TEST_CASE(a_call_with_auth_sys_matches_libtirpc) {
  std::array<gid_t, 2> groups{4, 5};
  std::string machine = "box";
  authunix_parms parameters{9, machine.data(), 1000, 100, 2, groups.data()};
  Buffer body = by_libtirpc([&](XDR* out) { return xdr_authunix_parms(out, &parameters); });
  rpc_msg message{.rm_xid = 77, .rm_direction = CALL};
  message.rm_call = {
      2, 100003, 3, 6, {AUTH_SYS, reinterpret_cast<char*>(body.data()), u_int(body.size())}, {}};
  const Buffer expected = by_libtirpc([&](XDR* out) { return xdr_callmsg(out, &message); });

  xdr::Decoder decoder(expected);
  CallHeader header;
  AuthSys sys;
  BOOST_TEST((rpc::decode_call(decoder, header) == rpc::CallFault::none));
  BOOST_TEST(rpc::decode_auth_sys(header.credential.body, sys));
  BOOST_TEST((sys.machine_name == "box" && sys.uid == 1000 && sys.groups().back() == 5));
  BOOST_TEST((Credential::sys(sys).body == body));

  Buffer ours(expected.size());
  xdr::Encoder encoder(ours);
  rpc::encode_call(encoder, header);
  BOOST_TEST((ours == expected));
  sys.gid_count = 17;
  BOOST_CHECK_THROW(Credential::sys(sys), InvalidArgument);
}

BOOST_AUTO_TEST_CASE(replies_decode_to_their_status) {
  using Code = Status::Code;
  const auto status = [](const Buffer& reply) {
    xdr::Decoder decoder(reply);
    return rpc::decode_reply(decoder);
  };
  BOOST_TEST(status(words({1, 1, 0, 0, 0, 0})).ok());
  BOOST_TEST(status(words({1, 1, 0, 0, 0, 2, 3, 4})).message() ==
             "the server has only versions 3 to 4 of this program");
  BOOST_TEST((status(words({1, 1, 1, 0, 2, 2})).code == Code::rpc_mismatch));
  BOOST_TEST((status(words({1, 1, 1, 1, 5})).auth == AuthStat::tooweak));
  for (const Buffer& bad : {words({1, 1, 0, 0, 0}), words({1, 0, 0, 0, 0, 0}),
                            words({1, 1, 2, 0, 0, 0}), words({1, 1, 0, 0, 0, 6})}) {
    BOOST_TEST((status(bad).code == Code::bad_reply));
  }
}

BOOST_AUTO_TEST_CASE(records_are_found_however_the_stream_is_cut) {
  const Buffer stream = words({4, 0xa, 0, 0x80000008, 0xb, 0xc, 0x80000000, 0x80000004, 0xd});
  for (size_t step = 1; step <= stream.size(); ++step) {
    rpc::RecordReader reader;
    std::vector<Buffer> records(1);
    for (size_t at = 0; at < stream.size(); at += step) {
      Bytes input = Bytes(stream).subspan(at, std::min(step, stream.size() - at));
      while (reader.read_marks(input) && (reader.complete() || !input.empty())) {
        const Bytes data = input.first(std::min(input.size(), reader.fragment_left()));
        records.back().insert(records.back().end(), data.begin(), data.end());
        reader.consume(data.size());
        input = input.subspan(data.size());
        if (reader.complete()) {
          reader.next_record();
          records.emplace_back();
        }
      }
    }
    BOOST_TEST((records == std::vector{words({0xa, 0xb, 0xc}), {}, words({0xd}), {}}), step);
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_4_2_a_header_with_every_list_round_trips) {
  const Buffer message = words({7,
                                1,
                                32,
                                0,
                                /* Read list */ 1,
                                40,
                                0xa,
                                100,
                                1,
                                2,
                                0,
                                /* Write list */ 1,
                                1,
                                0xb,
                                200,
                                3,
                                4,
                                1,
                                0,
                                0,
                                /* Reply chunk */ 1,
                                1,
                                0xc,
                                300,
                                5,
                                6});
  xdr::Decoder decoder(message);
  rpc::RdmaHeader header;
  BOOST_TEST((rpc::decode_rdma_header(decoder, {2, 1}, header) == rpc::RdmaHeaderFault::none));
  BOOST_TEST(header.read_list.at(0).position == 40);
  BOOST_TEST(header.reply_chunk.at(0).offset == 0x500000006U);
  BOOST_TEST(header.write_counts == (std::vector<uint32_t>{1, 0}));
  Buffer again(header.encoded_size());
  xdr::Encoder encoder(again);
  rpc::encode_rdma_header(encoder, header);
  BOOST_TEST((encoder.ok() && again == message));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_unsound_headers_are_told_apart) {
  using Fault = rpc::RdmaHeaderFault;
  BOOST_TEST((fault_of(words({7, 1, 1, 0, 0, 0})) == Fault::too_short));
  BOOST_TEST((fault_of(words({7, 1, 1, 4, 2})) == Fault::none));
  BOOST_TEST((fault_of(words({7, 2, 1, 0, 0, 0, 0})) == Fault::version));
  for (const Buffer& bad :
       {words({7, 1, 1, 2, 0, 0, 0}), words({7, 1, 1, 5, 0, 0, 0}), words({7, 1, 1, 0, 2, 0, 0}),
        words({7, 1, 1, 0, 0, 1, 0xffffffff, 0, 0}),
        words({7, 1, 1, 0, 0, 1, 0, 1, 0, 1, 0, 0, 0})}) {
    BOOST_TEST((fault_of(bad) == Fault::malformed));
  }
}

BOOST_AUTO_TEST_CASE(rfc8797_4_private_data_is_found_at_any_offset) {
  const rpc::PrivateData data{true, 4096, 256 << 10};
  Buffer bytes = words({0xf6ab0e18, 0x010103ff});
  BOOST_TEST(std::ranges::equal(rpc::encode_private_data(data), bytes));
  for (int offset = 0; offset < 5; ++offset) {
    BOOST_TEST((rpc::find_private_data(bytes) == data));
    BOOST_TEST(
        (rpc::find_private_data(Bytes(bytes).first(bytes.size() - 1)) == rpc::PrivateData{}));
    bytes.insert(bytes.begin(), std::byte{0xf6});
  }
  BOOST_TEST((rpc::find_private_data(words({0xf6ab0e18, 0x020103ff})) == rpc::PrivateData{}));
}

}  // namespace rdmarpc
