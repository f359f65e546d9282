// A value that passes between a handler and a caller keeps its meaning, or the call fails.
#include <cmath>

#include "rdmarpc/log.h"
#include "tests/support/errors.h"
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

struct Totals {
  int64_t bytes = 0;
  float ratio = 0;
  std::vector<int32_t> sizes;

  bool operator==(const Totals&) const = default;
};

struct Tagged {
  int32_t status = 0;
  double value = 0;

  static void transcode(auto& stream, auto& self) {
    stream(self.status);
    if (self.status == 0) {
      stream(self.value);
    }
  }
  bool operator==(const Tagged&) const = default;
};

enum class Colour { red, green };
enum class Shape { round, square };

struct Typed : Fixture {
  Typed() {
    set_log_sink([this](LogLevel, std::string_view line) { logged.put(std::string(line)); });
    serve();
    client.emplace(url);
  }
  ~Typed() { set_log_sink({}); }

  template <class A, class R, class Handler>
  Procedure<A, R> add(Handler handler) {
    const auto which = procedure<A, R>(1);
    server->add(Program("typed", program_number, 1).add(which, handler));
    return which;
  }

  /// What a caller gets if `answer` ends its call after the handler has returned.
  template <class R, class Answer>
  Result<R> deferred(const Answer& answer) {
    const auto which =
        add<xdr::Void, R>([this](Call call, xdr::Void) { held.put(std::move(call)); });
    Mailbox<Result<R>> results;
    client->call_async(which, {}, [&](Result<R> result) { results.put(std::move(result)); });
    Call call = held.take();
    answer(call);
    return results.take();
  }

  template <class R, class... Values>
  Result<R> replied(const Values&... values) {
    return deferred<R>([&](Call& call) { call.reply(values...); });
  }

  template <class R, class... Values>
  Result<R> streamed(const Values&... values) {
    return deferred<R>([&](Call& call) {
      xdr::Encoder encoder = call.start_reply();
      (encoder(values), ...);
      call.finish_reply(encoder);
    });
  }

  template <class R, class Value>
  Result<R> returned(Value value) {
    return client->call(add<xdr::Void, R>([value](xdr::Void) { return value; }));
  }

  template <class R>
  static bool refused(const Result<R>& result) {
    return result.status().code == Code::system_err;
  }

  Mailbox<std::string> logged;
  std::optional<Client> client;
};

BOOST_FIXTURE_TEST_SUITE(typed_results, Typed)

BOOST_AUTO_TEST_CASE(a_number_that_its_result_cannot_hold_is_refused_and_logged) {
  BOOST_TEST_REQUIRE(refused(replied<int32_t>(size_t{1} << 31)));
  const std::string line = logged.take();
  BOOST_TEST(line.ends_with("procedure 1 are not of its type int: 2147483648 does not fit int"),
             line);
  BOOST_TEST(refused(replied<uint32_t>(-1)));
  BOOST_TEST(refused(replied<uint64_t>(int64_t{-1})));
  BOOST_TEST(refused(replied<int64_t>(UINT64_MAX)));
  BOOST_TEST(refused(replied<int32_t>(0.5F)));
  BOOST_TEST(refused(replied<int64_t>(0x1p63)));
  BOOST_TEST(refused(replied<int32_t>(NAN)));
  BOOST_TEST(refused(replied<float>(1e300)));
  BOOST_TEST(refused(replied<float>((1 << 24) + 1)));
  BOOST_TEST(refused(replied<bool>(2)));
}

BOOST_AUTO_TEST_CASE(a_number_is_converted) {
  BOOST_TEST(*replied<int32_t>(size_t{3}) == 3);
  BOOST_TEST(*replied<float>(0.5) == 0.5F);
  BOOST_TEST(*replied<float>(0.1) == 0.1F);
  BOOST_TEST(std::isinf(*replied<float>(HUGE_VAL)));
  BOOST_TEST(*replied<double>(7) == 7.0);
  BOOST_TEST(*replied<int64_t>(-2) == -2);
  BOOST_TEST(*replied<int32_t>(int64_t{INT32_MIN}) == INT32_MIN);
  BOOST_TEST(*replied<uint32_t>(4.0) == 4U);
  BOOST_TEST(*replied<bool>(size_t{1}));
  BOOST_TEST((*replied<Colour>(size_t{1}) == Colour::green));
}

BOOST_AUTO_TEST_CASE(members_and_elements_are_converted) {
  const std::vector<size_t> sizes{5, 6};
  BOOST_TEST((*replied<Totals>(9, 0.25, sizes) == Totals{9, 0.25, {5, 6}}));
  BOOST_TEST((*replied<std::optional<int32_t>>(std::optional<size_t>(8)) == 8));
  BOOST_TEST((*replied<std::array<float, 2>>(1, 2.5) == std::array{1.0F, 2.5F}));
  BOOST_TEST(*replied<std::string>(std::string_view("text")) == "text");
  BOOST_TEST(replied<xdr::Void>().status().code == Code::ok);

  // The client offers a Write chunk for these, which only a Bulk would use.
  const std::vector<std::byte> data = random_bytes(9001, 1);
  BOOST_TEST(same(replied<xdr::Bulk>(data)->bytes, data));
}

BOOST_AUTO_TEST_CASE(values_of_another_shape_are_refused) {
  BOOST_TEST(refused(replied<int32_t>()));
  BOOST_TEST(refused(replied<int32_t>(1, 2)));
  BOOST_TEST(refused(replied<int64_t>(1, 2)));
  BOOST_TEST(refused(replied<uint32_t>(std::string("text"))));
  BOOST_TEST(refused(replied<std::string>(0)));
  BOOST_TEST(refused(replied<std::optional<int32_t>>(0)));
  BOOST_TEST(refused(replied<Colour>(Shape::square)));
  BOOST_TEST(refused(replied<Totals>(9, 0.25, std::vector<size_t>{SIZE_MAX})));
  BOOST_TEST(refused(replied<std::vector<int32_t>>(std::vector<std::array<int32_t, 2>>{{1, 2}})));
  BOOST_TEST(refused(replied<xdr::Bounded<std::string, 3>>(std::string("text"))));
  BOOST_TEST(refused(replied<std::array<std::byte, 4>>(std::array<std::byte, 8>{})));
}

BOOST_AUTO_TEST_CASE(what_cannot_be_converted_must_read_back_as_it_was_written) {
  BOOST_TEST((*replied<Tagged>(0, 0.5) == Tagged{0, 0.5}));
  BOOST_TEST((*replied<Tagged>(-3) == Tagged{-3}));
  BOOST_TEST(refused(replied<Tagged>(0, int64_t{5})));
  BOOST_TEST(refused(replied<Tagged>(size_t{2})));

  const std::array<std::byte, 8> encoded{std::byte{0}, std::byte{0}, std::byte{1}};
  BOOST_TEST(*replied<int32_t>(xdr::Raw{Bytes(encoded).first(4)}) == 256);
  BOOST_TEST(refused(replied<int32_t>(xdr::Raw{encoded})));

  BOOST_TEST((*streamed<Totals>(int64_t{9}, 0.25F, 2U, 5, -6) == Totals{9, 0.25, {5, -6}}));
  BOOST_TEST(refused(streamed<int32_t>(size_t{3})));
  BOOST_TEST(refused(streamed<float>(1)));
  BOOST_TEST(refused(streamed<uint32_t>(-1)));
  BOOST_TEST(refused(streamed<int32_t>(UINT32_MAX)));
}

BOOST_AUTO_TEST_CASE(a_number_that_a_handler_returns_is_converted_or_refused) {
  BOOST_TEST(*returned<int32_t>(size_t{3}) == 3);
  BOOST_TEST((*returned<std::optional<int32_t>>(size_t{3}) == 3));
  BOOST_TEST(!*returned<std::optional<int32_t>>(std::optional<size_t>()));
  BOOST_TEST(refused(returned<int32_t>(size_t{1} << 32)));
  BOOST_TEST(refused(returned<uint32_t>(ssize_t{-1})));
  BOOST_TEST(refused(returned<std::optional<int32_t>>(0.5)));
}

BOOST_AUTO_TEST_CASE(a_number_that_a_caller_passes_is_converted_or_refused) {
  const auto plain = add<int32_t, int32_t>([](int32_t value) { return value; });
  BOOST_TEST(*client->call(plain, size_t{3}) == 3);
  BOOST_TEST(client->call(plain, size_t{1} << 32).status().code == Code::cannot_send);
  client->call_async(plain, 0.5,
                     [this](const Result<int32_t>& result) { ended.put(result.status().code); });
  BOOST_TEST(ended.take() == Code::cannot_send);

  using Maybe = std::optional<uint32_t>;
  const auto maybe = add<Maybe, Maybe>([](const Maybe& value) { return value; });
  BOOST_TEST((*client->call(maybe, 3) == 3U));
  BOOST_TEST(!*client->call(maybe, std::optional<int64_t>()));
  BOOST_TEST(client->call(maybe, -1).status().code == Code::cannot_send);
  BOOST_TEST(client->call(maybe, std::optional(-1)).status().code == Code::cannot_send);
}

BOOST_AUTO_TEST_CASE(an_argument_that_a_handlers_parameter_cannot_hold_is_refused) {
  const auto check = [this](auto handler) {
    const auto which = add<uint64_t, uint64_t>(handler);
    BOOST_TEST(*client->call(which, 3) == 3U);
    BOOST_TEST(client->call(which, uint64_t{1} << 32).status().code == Code::garbage_args);
  };
  check([](uint32_t value) { return value; });
  check([](Call&, const int32_t& value) { return value; });
  check([](Call call, uint32_t value) { call.reply(uint64_t{value}); });
}

BOOST_AUTO_TEST_CASE(reading_a_failed_result_throws) {
  Result<Totals> result = client->call(procedure<xdr::Void, Totals>(9));
  const std::string why = result.status().message();
  CHECK_FAILS(*result, why);
  CHECK_FAILS(result->bytes = 1, why);
  CHECK_FAILS(*std::as_const(result), why);
  CHECK_FAILS(std::ignore = std::as_const(result)->bytes, why);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::test
