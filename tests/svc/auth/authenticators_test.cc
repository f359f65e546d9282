#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

constexpr AuthFlavor token_flavor{400'000};
constexpr auto who_am_i = procedure<xdr::Void, std::string>(1, false);

/// It takes the credential's body for the caller's name.
struct TokenAuthenticator final : Authenticator {
  AuthFlavor flavor() const override { return token_flavor; }
  AuthStat authenticate(const CallHeader& header, const Peer& /*peer*/,
                        Principal& principal) const noexcept override {
    const Bytes body = header.credential.body;
    principal.name.assign(reinterpret_cast<const char*>(body.data()), body.size());
    if (principal.ids.gid_count != 0) {
      return AuthStat::failed;
    }
    return body.empty() ? AuthStat::tooweak : AuthStat::ok;
  }
};

Credential token_of(std::string_view name) {
  const Bytes bytes = std::as_bytes(std::span(name));
  return {token_flavor, {bytes.begin(), bytes.end()}};
}

struct WithTokens : Fixture {
  WithTokens() {
    options.authenticators = {std::make_shared<TokenAuthenticator>()};
    program.add(who_am_i, [](Call& call, xdr::Void) { return call.principal().name; });
    serve();
  }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(authenticators)

BOOST_FIXTURE_TEST_CASE(an_added_flavour_names_or_denies_the_caller, WithTokens) {
  const Client client(url);
  const Credential first = token_of("first");
  const Credential empty = token_of("");
  const Credential unknown{AuthFlavor{400'001}, {}};
  const Credential in_groups = Credential::sys({.gid_count = 2});
  BOOST_TEST(*client.call(who_am_i, {}, {.credential = &in_groups}) == "");
  BOOST_TEST(*client.call(who_am_i, {}, {.credential = &first}) == "first");
  BOOST_TEST(*client.call(who_am_i) == "");
  BOOST_CHECK(client.call(who_am_i, {}, {.credential = &empty}).status().auth == AuthStat::tooweak);
  BOOST_CHECK(client.call(who_am_i, {}, {.credential = &unknown}).status().auth ==
              AuthStat::rejectedcred);
}

BOOST_FIXTURE_TEST_CASE(the_reply_cache_keeps_principals_apart, WithTokens) {
  const Client client(url);
  for (const char* name : {"first", "second", "first"}) {
    const Credential token = token_of(name);
    BOOST_TEST(*client.call(who_am_i, {}, {.credential = &token, .xid = 1}) == name);
  }
  BOOST_TEST(counter("reply_cache_hits") == 1U);
}

BOOST_AUTO_TEST_CASE(a_flavour_has_one_authenticator) {
  const auto tokens = std::make_shared<TokenAuthenticator>();
  BOOST_CHECK_THROW(Server({.authenticators = {tokens, tokens}}), InvalidArgument);
  BOOST_CHECK_THROW(Server({.authenticators = {nullptr}}), InvalidArgument);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
