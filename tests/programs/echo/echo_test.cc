#include "programs/echo/echo.h"

#include <boost/test/unit_test.hpp>

#include "rdmarpc/client.h"
#include "rdmarpc/server.h"

namespace rdmarpc::echo {
namespace {

/// Around a pattern word, the inline threshold and the payload limit.
constexpr std::array<uint32_t, 8> sizes{0, 1, 7, 9, 4001, 4097, 65536, 1 << 20};

std::vector<std::byte> pattern(size_t size, uint64_t seed) {
  std::vector<std::byte> data(size);
  fill_pattern(data, seed);
  return data;
}

void on_each_transport(const std::function<void(const Client&)>& test) {
  Server server({.shards = 1});
  server.add(program());
  for (const char* url : {"rdma+tcp://127.0.0.1:0", "tcp://127.0.0.1:0"}) {
    BOOST_TEST_CONTEXT(url) { test(Client(server.listen(url).to_string())); }
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_pattern_is_splitmix64) {
  uint64_t first = 0;
  uint64_t second = 0;
  const std::vector<std::byte> data = pattern(16, 0);
  BOOST_TEST(xdr::Decoder(data)(first, second));
  BOOST_TEST(first == 0xe220a8397b1dcdaf);
  BOOST_TEST(second == 0x6e789e6aa1b965f4);
}

BOOST_AUTO_TEST_CASE(any_wrong_byte_seed_or_offset_shows) {
  std::vector<std::byte> data = pattern(21, 5);
  BOOST_TEST(is_pattern(data, 5));
  BOOST_TEST(!is_pattern(data, 6));
  BOOST_TEST(!is_pattern(Bytes(data).subspan(8), 5));
  for (std::byte& byte : data) {
    byte ^= std::byte{1};
    BOOST_TEST(!is_pattern(data, 5));
    byte ^= std::byte{1};
  }
}

BOOST_AUTO_TEST_CASE(data_moves_both_ways) {
  on_each_transport([](const Client& client) {
    BOOST_TEST(client.call(null).status().ok());
    for (const uint32_t size : sizes) {
      const std::vector<std::byte> data = pattern(size, size);
      BOOST_TEST(std::ranges::equal(client.call(read, {size, size}).value().bytes, data));
      BOOST_TEST(std::ranges::equal(client.call(echo, {data}).value().bytes, data));
      const WriteResults written = client.call(write, {{data}, size}).value();
      BOOST_TEST((written.size == size && written.intact));
      BOOST_TEST(client.call(write, {{data}, size + 1}).value().intact == (size == 0));
      BOOST_TEST(client.call(write, {{data}}).value().intact);
    }
  });
}

BOOST_AUTO_TEST_CASE(an_unverified_read_shows_nothing_of_earlier_calls) {
  on_each_transport([](const Client& client) {
    for (const uint32_t size : sizes) {
      BOOST_TEST(client.call(read, {size, 1}).status().ok());
      BOOST_TEST(client.call(echo, {pattern(size, 2)}).status().ok());
      BOOST_TEST(std::ranges::equal(client.call(read, {size}).value().bytes,
                                    std::vector<std::byte>(size)));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_read_past_the_payload_limit_fails_alone) {
  on_each_transport([](const Client& client) {
    for (const uint32_t size : {2U << 20, UINT32_MAX}) {
      BOOST_TEST(!client.call(read, {size}).status().ok());
      BOOST_TEST(!client.call(read, {size, 1}).status().ok());
    }
    BOOST_TEST(client.call(null).status().ok());
  });
}

}  // namespace rdmarpc::echo
