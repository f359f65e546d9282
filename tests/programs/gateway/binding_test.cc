// Which parts of a reply are marked for Write chunks.
#include "programs/gateway/binding.h"

#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "tests/programs/gateway/scripted.h"

namespace rdmarpc::sim {
namespace {

using gateway::Walk;

struct Cut {
  Walk walk;
  std::vector<Data> data{};

  bool operator==(const Cut& other) const = default;
};

Cut cut(const CallHeader& call, size_t chunks, const Data& results) {
  const Data reply = rpc_reply(1) + results;
  gateway::ReplyCutter cutter;
  Cut made{cutter.cut(call, chunks, reply)};
  if (made.walk == Walk::done) {
    Data joined;
    for (const xdr::Piece& piece : cutter.pieces()) {
      joined = joined + copy_of(piece.bytes);
      joined.resize(xdr::padded(joined.size()));
      if (piece.bulk) {
        made.data.push_back(copy_of(piece.bytes));
      }
    }
    BOOST_CHECK(joined == reply);
  }
  return made;
}

const CallHeader compound{.program = nfs, .version = 4, .procedure = 1};

BOOST_AUTO_TEST_SUITE(binding)

BOOST_AUTO_TEST_CASE(a_read_is_found_behind_the_result_of_every_operation) {
  const char* const path = std::getenv("RDMARPC_TEST_RESULTS");
  BOOST_TEST_REQUIRE(path != nullptr, "RDMARPC_TEST_RESULTS must name results.txt");
  std::ifstream file(path);
  const Data data = pattern(9);
  std::set<std::string> operations;
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string name;
    if (fields >> name >> std::hex && name != "#") {
      const Data result = words(Words(std::istream_iterator<uint32_t>(fields), {}));
      const Data results = compound_of(2) + result + read_result(data);
      BOOST_TEST((cut(compound, 1, results) == Cut{Walk::done, {data}}), line);
      for (size_t size = 0; size < results.size(); size += 4) {
        BOOST_TEST((cut(compound, 1, slice(results, 0, size)).walk == Walk::malformed), line);
      }
      operations.insert(name);
    }
  }
  BOOST_TEST(operations.size() == 71);  // 3 to 75, but for READ and READLINK.
}

BOOST_AUTO_TEST_CASE(results_pair_with_chunks_in_order_and_the_rest_stay) {
  const Data a = pattern(5, 1);
  const Data link = pattern(7, 2);
  const Data results = compound_of(4) + read_result(a) + words({op_readlink, 0}) + opaque(link) +
                       read_result({}) + words({op_read, 70});
  BOOST_CHECK((cut(compound, 0, results) == Cut{Walk::done}));
  BOOST_CHECK((cut(compound, 1, results) == Cut{Walk::done, {a}}));
  BOOST_CHECK((cut(compound, 4, results) == Cut{Walk::done, {a, link, {}}}));
}

BOOST_AUTO_TEST_CASE(what_is_not_known_matters_only_before_a_chunk_is_used) {
  const Data data = pattern(8);
  const Data unknown = words({99, 0}) + read_result(pattern(4));
  const Data unknown_arm = words({56, 0, 9});  // WANT_DELEGATION
  const Data failed = words({op_putfh, 70});
  for (const Data& odd : {unknown, unknown_arm, failed}) {
    BOOST_CHECK((cut(compound, 1, compound_of(2) + odd + read_result(data)) == Cut{Walk::lost}));
    BOOST_CHECK((cut(compound, 0, compound_of(2) + odd + read_result(data)) == Cut{Walk::done}));
    BOOST_CHECK((cut(compound, 1, compound_of(1) + odd) == Cut{Walk::done}));
    BOOST_CHECK((cut(compound, 1, compound_of(3) + read_result(data) + odd + odd) ==
                 Cut{Walk::done, {data}}));
  }
}

BOOST_AUTO_TEST_CASE(versions_2_and_3_place_read_and_readlink) {
  const Data data = pattern(6);
  const Cut placed{Walk::done, {data}};
  const Data attributes = words({1}) + words(Words(21, 1));
  BOOST_CHECK(cut({1, nfs, 3, 6}, 1, words({0}) + attributes + words({6, 1}) + opaque(data)) ==
              placed);
  BOOST_CHECK(cut({1, nfs, 3, 6}, 1, words({0, 0, 6, 1}) + opaque(data)) == placed);
  BOOST_CHECK(cut({1, nfs, 3, 5}, 1, words({0}) + attributes + opaque(data)) == placed);
  BOOST_CHECK(cut({1, nfs, 2, 6}, 1, words(Words(18, 0)) + opaque(data)) == placed);
  BOOST_CHECK(cut({1, nfs, 2, 5}, 1, words({0}) + opaque(data)) == placed);
  BOOST_CHECK(cut({1, nfs, 3, 6}, 1, words({70}) + attributes) == Cut{Walk::done});
  BOOST_CHECK(cut({1, nfs, 3, 16}, 1, words({0, 0, 6, 1}) + opaque(data)) == Cut{Walk::done});
  BOOST_CHECK(cut({1, nfs + 1, 3, 6}, 1, words({0, 0, 6, 1}) + opaque(data)) == Cut{Walk::done});
  BOOST_CHECK(cut({1, nfs, 3, 6}, 1, words({0, 0, 6, 1, 6})) == Cut{Walk::malformed});
}

BOOST_AUTO_TEST_CASE(only_a_body_that_gss_leaves_plain_is_parsed) {
  const Data data = pattern(8);
  const auto with = [&](const Words& credential) {
    const Data body = words(credential);
    CallHeader call = compound;
    call.credential = {AuthFlavor::rpcsec_gss, body};
    return cut(call, 1, compound_of(1) + read_result(data));
  };
  BOOST_CHECK((with({1, 0, 7, 1, 0}) == Cut{Walk::done, {data}}));
  BOOST_CHECK(with({1, 0, 7, 2, 0}) == Cut{Walk::done});  // Integrity.
  BOOST_CHECK(with({1, 0, 7, 3, 0}) == Cut{Walk::done});  // Privacy.
  BOOST_CHECK(with({1, 1, 7, 1, 0}) == Cut{Walk::done});  // Making a context.
  BOOST_CHECK(with({1, 0}) == Cut{Walk::done});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
