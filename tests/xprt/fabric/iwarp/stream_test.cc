#include <algorithm>
#include <bit>
#include <boost/test/unit_test.hpp>
#include <random>
#include <set>
#include <thread>

#include "tests/xprt/fabric/iwarp/raw_peer.h"
#include "xprt/fabric/iwarp/fpdu.h"

namespace rdmarpc::xprt::fabric::raw {
namespace {

constexpr auto readable = RemoteRegion::Access::remote_read;
constexpr auto writable = RemoteRegion::Access::remote_write;
using Numbers = std::vector<uint32_t>;

/// An established connection with one of everything that a peer can aim at.
struct Targets : Rig {
  explicit Targets(bool use_crc = true) {
    establish(use_crc);
    post_receive(buffer);
    source_stag = expose(source, readable);
    region_stag = expose(region, writable);
    sink_stag = begin_read(sink);
  }

  std::string buffer = std::string(16, '.');
  std::string source = "0123456789abcdef";
  std::string region = std::string(16, '.');
  std::string sink = std::string(16, '.');
  uint32_t source_stag = 0;
  uint32_t region_stag = 0;
  uint32_t sink_stag = 0;
};

/// Joins the FPDUs of a tagged message, having checked each header.
std::string get_tagged(Rig& rig, int control, uint32_t stag, uint64_t offset) {
  std::string data;
  for (bool more = true; more;) {
    const std::string ulpdu = rig.get_fpdu();
    more = (number_at(ulpdu, 0, 2) & last) == 0;
    BOOST_REQUIRE(
        ulpdu.starts_with(tagged(control | (more ? 0 : last), stag, offset + data.size(), "")));
    data += ulpdu.substr(14);
  }
  return data;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(stream, Rig)

BOOST_AUTO_TEST_CASE(rfc5044_4_4_the_crc_of_figure_5) {
  const std::string marker(4, 0);
  const std::string frame = marker + number(42, 2) + send_message(1, std::string(24, 0));
  iwarp::Crc32c sum;
  sum.add(bytes_of(frame).first(7));
  sum.add(bytes_of(frame).subspan(7));
  BOOST_TEST(text_of(sum.bytes()) == "\x52\x23\x99\x83");
}

BOOST_AUTO_TEST_CASE(frames_may_be_split_at_every_byte) {
  for (size_t split = 0, size = 1; split < size; ++split) {
    Targets rig;
    std::string bytes;
    for (const std::string& ulpdu : {
             tagged(op_write, rig.region_stag, 3, "abc"),
             untagged(op_solicited_invalidate, rig.region_stag, 0, 1, 0, "h"),
             tagged(op_write | last, rig.region_stag, 6, "de"),
             tagged(op_response, rig.sink_stag, 0, "ABCDE"),
             read_request(1, rig.source_stag, 9, 7),
             tagged(op_response | last, rig.sink_stag, 5, "FGHIJKLMNOP"),
             untagged(op_solicited_invalidate | last, rig.region_stag, 0, 1, 1, "ello"),
         }) {
      bytes += fpdu(ulpdu, true);
    }
    size = bytes.size();
    // The first round splits at all of them at once.
    for (size_t at = 0; at < size;) {
      const size_t piece = split == 0 ? 1 : (at == 0 ? split : size - split);
      BOOST_REQUIRE(rig.sizes.empty());
      rig.put(bytes.substr(at, piece));
      rig.settle();
      at += piece;
    }
    BOOST_REQUIRE(rig.get_fpdu() == tagged(op_response | last, 7, 9, "9abcdef"));
    BOOST_REQUIRE(rig.region + rig.sink + rig.buffer ==
                  "...abcde........ABCDEFGHIJKLMNOPhello...........");
    BOOST_REQUIRE(rig.sizes == Numbers{5} && rig.completions.size() == 1 && !rig.reason);
  }
}

BOOST_AUTO_TEST_CASE(rfc5040_7_and_rfc5041_7_every_violation_is_terminated_and_changes_nothing) {
  const Targets keys;  // A new fabric gives out the same ones.
  const uint32_t source = keys.source_stag;
  const uint32_t region = keys.region_stag;
  const uint32_t sink = keys.sink_stag;
  const std::string body = read_request(1, source, 0, 1).substr(18);
  const std::string invalidate_region = untagged(op_invalidate | last, region, 0, 1, 0, "");
  const std::string invalidate_source = untagged(op_invalidate | last, source, 0, 1, 0, "");
  const struct {
    const char* what;
    int code;
    std::vector<std::string> ulpdus;
  } cases[] = {
      {"empty ULPDU", 0x02ff, {""}},
      {"short header", 0x02ff, {send_message(1, "").substr(0, 17)}},
      {"tagged DDP version", 0x1104, {tagged(0xc240, region, 0, "x")}},
      {"untagged DDP version", 0x1206, {untagged(0x4043, 0, 0, 1, 0, "x")}},
      {"RDMAP version", 0x0205, {untagged(0x4183, 0, 0, 1, 0, "x")}},
      {"unknown opcode", 0x0206, {untagged(0x4148, 0, 0, 1, 0, "x")}},
      {"tagged Send", 0x0206, {tagged(0xc143, region, 0, "x")}},
      {"untagged Write", 0x0206, {untagged(0x4140, region, 0, 1, 0, "x")}},
      {"queue", 0x1201, {untagged(op_send | last, 0, 1, 1, 0, "x")}},
      {"Send MSN", 0x1203, {send_message(2, "x")}},
      {"repeated MSN", 0x1203, {send_message(1, ""), send_message(1, "x")}},
      {"Send offset", 0x1204, {untagged(op_send | last, 0, 0, 1, 1, "x")}},
      {"change of opcode", 0x0206, {untagged(op_solicited, 0, 0, 1, 0, ""), send_message(1, "x")}},
      {"no Receive", 0x1202, {send_message(1, ""), send_message(2, "x")}},
      {"long Send", 0x1205, {send_message(1, pattern(17))}},
      {"long Send in two",
       0x1205,
       {untagged(op_send, 0, 0, 1, 0, "."), untagged(op_send, 0, 0, 1, 1, pattern(16))}},
      {"invalidate a sink", 0x0109, {untagged(op_invalidate | last, sink, 0, 1, 0, "")}},
      {"Write to STag 0", 0x1100, {tagged(op_write | last, 0, 0, "x")}},
      {"Write to a near STag", 0x1100, {tagged(op_write | last, region + 1024, 0, "x")}},
      {"Write to a sink", 0x1100, {tagged(op_write | last, sink, 0, "x")}},
      {"Write to a source", 0x0102, {tagged(op_write | last, source, 0, "x")}},
      {"Write past the end", 0x1101, {tagged(op_write | last, region, 15, "xx")}},
      {"Write that wraps", 0x1101, {tagged(op_write | last, region, UINT64_MAX, "xx")}},
      {"invalidated Write", 0x1100, {invalidate_region, tagged(op_write | last, region, 0, "x")}},
      {"Read MSN", 0x1203, {read_request(2, source, 0, 1)}},
      {"Read offset", 0x1204, {untagged(op_read | last, 0, 1, 1, 4, body)}},
      {"long Read Request", 0x02ff, {read_request(1, source, 0, 1) + "x"}},
      {"unfinished Read Request", 0x02ff, {untagged(op_read, 0, 1, 1, 0, body)}},
      {"Read of a sink", 0x0100, {read_request(1, sink, 0, 1)}},
      {"Read of a write RemoteRegion", 0x0102, {read_request(1, region, 0, 1)}},
      {"Read past the end", 0x0101, {read_request(1, source, 1, 16)}},
      {"Read that wraps", 0x0101, {read_request(1, source, UINT64_MAX, 2)}},
      {"invalidated Read", 0x0100, {invalidate_source, read_request(1, source, 0, 1)}},
      {"Response to a RemoteRegion", 0x1100, {tagged(op_response, region, 0, "x")}},
      {"Response with a gap", 0x1101, {tagged(op_response, sink, 1, "x")}},
      {"long Response", 0x1101, {tagged(op_response, sink, 0, pattern(17))}},
      {"short Response", 0x1101, {tagged(op_response | last, sink, 0, pattern(15))}},
      {"second Response",
       0x0206,
       {tagged(op_response | last, sink, 0, keys.sink), tagged(op_response, sink, 0, "x")}},
      {"long Terminate", 0x1205, {untagged(op_terminate | last, 0, 2, 1, 0, pattern(65))}},
  };
  for (const auto& bad : cases) {
    Targets rig;
    BOOST_REQUIRE(rig.region_stag == region);
    for (const std::string& ulpdu : bad.ulpdus) {
      rig.put_fpdu(ulpdu);
    }
    BOOST_TEST(rig.terminate_code() == bad.code, bad.what);
    BOOST_TEST(
        rig.buffer + rig.region + rig.sink + rig.source == std::string(48, '.') + keys.source,
        bad.what);
  }
}

BOOST_AUTO_TEST_CASE(rfc5040_4_8_a_terminate_quotes_what_it_refuses) {
  establish();
  const std::string request = read_request(1, 5, 0, 1);
  put_fpdu(request);
  BOOST_TEST(get_fpdu().substr(18) == number(0x0100e000, 4) + number(request.size(), 2) + request);
}

BOOST_AUTO_TEST_CASE(rfc5044_8_a_bad_crc_delivers_nothing) {
  Targets rig;
  std::string bytes = fpdu(send_message(1, "hello"), true);
  bytes[21] ^= 1;
  rig.put(bytes);
  BOOST_TEST(rig.terminate_code() == 0x2002);
  BOOST_TEST(rig.sizes.empty());

  Targets unchecked(false);
  unchecked.put(bytes);
  BOOST_TEST(unchecked.silent());
  BOOST_TEST(unchecked.sizes == Numbers{5});
}

BOOST_AUTO_TEST_CASE(rfc5044_6_a_few_flipped_bits_do_not_lead_a_write_to_another_remote_region) {
  const std::string memory = ".";
  establish();
  std::vector<uint32_t> stags;
  for (int i = 0; i < 256; ++i) {
    const uint32_t stag = expose(memory, writable);
    BOOST_REQUIRE(std::ranges::all_of(
        stags, [&](uint32_t earlier) { return std::popcount(earlier ^ stag) >= 7; }));
    stags.push_back(stag);
  }
}

BOOST_AUTO_TEST_CASE(rfc5040_5_4_a_terminate_is_explained_and_not_answered) {
  for (const uint32_t control : {0x12020000U, 0x21020000U}) {  // The second is siw's spelling.
    Rig rig;
    rig.establish();
    rig.put_fpdu(untagged(op_terminate | last, 0, 2, 1, 0, number(control, 4)));
    BOOST_TEST(rig.fails_with("no buffer posted"));
    BOOST_TEST(rig.silent());
  }
}

BOOST_AUTO_TEST_CASE(rfc5040_5_5_reads_wait_for_the_depth_and_work_completes_in_order) {
  std::string sinks[] = {"..", ".."};
  std::string message = "first";
  establish(true, 1);
  const uint32_t stag = expose(message, readable);
  post({.opcode = Opcode::read, .signalled = true, .id = 1, .rkey = 5, .offset = 1ULL << 40},
       sinks[0]);
  post({.signalled = true, .id = 2}, message);
  post({.opcode = Opcode::read, .id = 3}, sinks[1]);
  std::string copied = "second";
  post({.opcode = Opcode::send_invalidate, .signalled = true, .inlined = true, .id = 4, .rkey = 6},
       copied);
  copied = "reused";

  const std::string request = get_fpdu();
  BOOST_TEST(request.substr(30) == number(2, 4) + number(5, 4) + number(1ULL << 40, 8));
  BOOST_TEST(get_fpdu() == send_message(1, "first"));
  put_fpdu(read_request(1, stag, 0, 2));  // Its answer must not queue behind the waiting Read.
  BOOST_TEST(get_fpdu() == tagged(op_response | last, 7, 9, "fi"));
  BOOST_TEST(silent());
  BOOST_TEST(completions.empty());

  put_fpdu(number(op_response | last, 2) + request.substr(18, 12) + "ab");
  const std::string next = get_fpdu();
  BOOST_TEST(next.starts_with(untagged(op_read | last, 0, 1, 2, 0, "")));
  BOOST_TEST(next.substr(18, 4) != request.substr(18, 4));
  BOOST_TEST(get_fpdu() == untagged(op_invalidate | last, 6, 0, 2, 0, "second"));
  BOOST_TEST(completions == (Numbers{1, 2}));
  put_fpdu(number(op_response | last, 2) + next.substr(18, 12) + "cd");
  settle();
  BOOST_TEST(completions == (Numbers{1, 2, 4}));
  BOOST_TEST(sinks[0] + sinks[1] == "abcd");
}

BOOST_AUTO_TEST_CASE(bulk_data_survives_a_full_socket) {
  std::string data = pattern((6 << 20) + 3);
  std::vector<Sge> sges;
  for (size_t at = 0, size = 1; at < data.size(); at += sges.back().size, size = size * 2 + 1) {
    sges.push_back(sge_of(std::span(data).subspan(at, std::min(size, data.size() - at))));
  }
  // An Ethernet's segments are a multiple of 4, and loopback's own are not.
  for (const auto& [use_crc, mss] : {std::pair{false, 0}, {true, 0}, {true, 1460}, {true, 32600}}) {
    Rig rig;
    rig.segment_size = mss;
    rig.establish(use_crc);
    const WorkRequest write{
        .opcode = Opcode::write, .signalled = true, .sges = sges, .rkey = 5, .offset = 11};
    rig.endpoint->post({&write, 1});
    rig.put_fpdu(read_request(1, rig.expose(data, readable), 1, 1 << 20));
    rig.settle();
    BOOST_TEST((get_tagged(rig, op_write, 5, 11) == data));
    BOOST_TEST((get_tagged(rig, op_response, 7, 9) == data.substr(1, 1 << 20)));
    BOOST_TEST(rig.completions.size() == 1);
  }
}

BOOST_AUTO_TEST_CASE(rfc5041_5_2_with_a_crc_an_fpdu_fits_in_a_tcp_segment) {
  std::string data = pattern(100'000);
  for (const int mss : {536, 1460, 1461, 8960}) {
    Rig rig;
    rig.segment_size = mss;
    rig.establish();
    rig.post({.opcode = Opcode::write}, data);
    rig.post({.opcode = Opcode::send}, data);
    rig.put_fpdu(read_request(1, rig.expose(data, readable), 0, 100'000));
    size_t longest = 0;
    for (int messages = 0; messages < 3;) {
      const std::string ulpdu = rig.get_fpdu();
      longest = std::max(longest, fpdu(ulpdu, false).size());
      messages += (number_at(ulpdu, 0, 2) & last) != 0 ? 1 : 0;
    }
    // TCP's options take up to 40 bytes of the segment.
    BOOST_TEST(longest <= static_cast<size_t>(mss));
    BOOST_TEST(longest >= static_cast<size_t>(mss - 40));
  }
}

// siw miscomputes the CRC if padding and CRC arrive apart.
BOOST_AUTO_TEST_CASE(with_a_crc_only_short_fpdus_have_padding) {
  std::string data = pattern(5003);
  segment_size = 1460;
  establish();
  post({.opcode = Opcode::write}, data);
  for (size_t done = 0; done < data.size();) {
    const size_t size = get_fpdu().size() - 14;
    BOOST_TEST((size % 4 == 0 || size < 1400));
    done += size;
  }
}

BOOST_AUTO_TEST_CASE(wrong_guesses_about_what_comes_next_do_no_harm) {
  const std::string data = pattern(700'001);
  for (uint32_t seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    std::string sink(data.size() + 8, '.');
    std::string region(data.size() + 70'000, '.');
    std::string buffers(64 * 4, '.');
    Rig rig;
    rig.establish(seed % 2 == 0);
    const uint32_t stags[] = {rig.begin_read(std::span(sink).first(data.size())),
                              rig.expose(region, writable)};
    std::string bytes;
    std::string messages;
    for (const int control : {op_response, op_write}) {
      size_t size = 65521;
      for (size_t at = 0; at < data.size(); at += size) {
        size = random() % 4 == 0 ? 10'000 + random() % 55'522 : size;
        bytes += fpdu(tagged(control | (at + size >= data.size() ? last : 0),
                             stags[control == op_write], at, data.substr(at, size)),
                      rig.with_crc);
        if (random() % 8 == 0) {
          rig.post_receive(std::span(buffers).subspan(messages.size(), 4));
          messages += number(random(), 4);
          bytes += fpdu(send_message(static_cast<uint32_t>(messages.size() / 4),
                                     messages.substr(messages.size() - 4)),
                        rig.with_crc);
        }
      }
    }
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = 1 + random() % 400'000;
      rig.put(std::string_view(bytes).substr(at, size));
      rig.settle();
    }
    rig.put_fpdu(read_request(1, 0, 0, 0));
    rig.get_fpdu();
    BOOST_TEST((sink == data + std::string(8, '.')), "seed " << seed);
    BOOST_TEST((region == data + std::string(70'000, '.')), "seed " << seed);
    BOOST_TEST((buffers.starts_with(messages) && rig.sizes.size() == messages.size() / 4));
    BOOST_TEST(rig.completions.size() == 1);
  }
}

BOOST_AUTO_TEST_CASE(rfc5042_6_keys_are_not_reused_and_outlast_their_neighbours) {
  std::string kept = "kept";
  establish();
  const uint32_t stag = expose(kept, readable);
  std::set<uint32_t> seen{stag};
  for (int i = 0; i < 5000; ++i) {
    BOOST_REQUIRE(seen.insert(expose("other", readable)).second);
    if (i % 10 != 0) {
      remote_regions.pop_back();
    }
  }
  put_fpdu(read_request(1, stag, 0, 4));
  BOOST_TEST(get_fpdu() == tagged(op_response | last, 7, 9, "kept"));
}

BOOST_AUTO_TEST_CASE(a_remote_region_destroyed_in_mid_write_is_touched_no_more) {
  Targets rig;
  const std::string bytes = fpdu(tagged(op_write | last, rig.region_stag, 0, "abcdefgh"), true);
  rig.put(bytes.substr(0, 18));
  rig.settle();
  rig.remote_regions.clear();
  rig.put(bytes.substr(18));
  BOOST_TEST(rig.terminate_code() == 0x1100);
  BOOST_TEST(rig.region == "ab..............");
}

BOOST_AUTO_TEST_CASE(a_remote_region_destroyed_in_mid_read_is_touched_no_more) {
  std::string data(32 << 20, 'a');
  establish(false);
  put_fpdu(read_request(1, expose(data, readable), 0, 32 << 20));
  settle();
  remote_regions.clear();
  std::ranges::fill(data, 'b');
  until([&] {
    std::string seen(1 << 16, 0);
    recv(socket.get(), seen.data(), seen.size(), 0);
    BOOST_REQUIRE(seen.find("bbbb") == std::string::npos);
    return reason.has_value();
  });
  BOOST_TEST(fails_with("invalid STag"));
}

BOOST_AUTO_TEST_CASE(a_peer_that_does_not_read_cannot_queue_more_than_the_depth) {
  const std::string data(32 << 20, 'a');
  establish(false);
  const uint32_t stag = expose(data, readable);
  for (uint32_t msn = 1; msn <= 128; ++msn) {
    put_fpdu(read_request(msn, stag, 0, 32 << 20));
  }
  settle();
  BOOST_TEST(!reason);
  put_fpdu(read_request(129, stag, 0, 1));
  BOOST_TEST(fails_with("no buffer"));
}

BOOST_AUTO_TEST_CASE(stalls_are_timed_and_idleness_is_not) {
  std::string data(32 << 20, 'a');
  Rig idle;
  Rig halfway;
  for (Rig* rig : {static_cast<Rig*>(this), &idle, &halfway}) {
    rig->establish(false);
  }
  post({.opcode = Opcode::write}, data);
  halfway.put("\x01");
  for (Rig* rig : {static_cast<Rig*>(this), &idle, &halfway}) {
    rig->settle();
    rig->pass(options.stall_timeout - 1ms);
    BOOST_TEST(!rig->reason);
    for (int i = 0; i < 4; ++i) {
      rig->pass(options.stall_timeout);
    }
  }
  BOOST_TEST(fails_with("stopped reading"));
  BOOST_TEST(halfway.fails_with("middle of a message"));
  BOOST_TEST(!idle.reason);
}

BOOST_AUTO_TEST_CASE(an_overfull_send_queue_breaks_the_connection) {
  std::string message = "x";
  establish();
  for (int i = 0; i < 64; ++i) {
    BOOST_REQUIRE(post({}, message));
  }
  BOOST_TEST(!post({}, message));
  BOOST_TEST(fails_with("limits"));
}

BOOST_AUTO_TEST_CASE(what_a_peer_sent_before_it_left_is_delivered) {
  Targets rig;
  rig.put_fpdu(send_message(1, "bye"));
  rig.socket.reset();
  rig.until([&] { return rig.reason.has_value(); });
  BOOST_TEST(rig.sizes == Numbers{3});
  BOOST_TEST(!rig.fault);
}

BOOST_AUTO_TEST_CASE(closing_with_unread_input_loses_no_reply) {
  std::string data = pattern(300'000);
  establish(false);
  post({.opcode = Opcode::write, .signalled = true}, data);
  until([&] { return !completions.empty(); });
  std::string message = "posted last";
  post({.inlined = true}, message);
  put_fpdu(send_message(1, "never read"));
  endpoint->detach();
  attached = false;
  const std::jthread closer([&] { endpoint.reset(); });
  BOOST_TEST((get_tagged(*this, op_write, 0, 0) == data));
  BOOST_TEST(get_fpdu() == send_message(1, message));
}

BOOST_AUTO_TEST_CASE(an_event_may_end_the_endpoint) {
  struct Quitter : Targets {
    void received(uint32_t id, uint32_t size) override {
      Rig::received(id, size);
      remote_regions.clear();
      destroy_endpoint();
    }
  } rig;
  rig.post_receive(rig.buffer);
  rig.put(fpdu(send_message(1, "a"), true) + fpdu(send_message(2, "bc"), true));
  BOOST_TEST(rig.get(1).empty());
  BOOST_TEST(rig.sizes == Numbers{1});
  BOOST_TEST(!rig.reason);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::xprt::fabric::raw
