#include <boost/test/unit_test.hpp>

#include "tests/xprt/fabric/iwarp/raw_peer.h"

namespace rdmarpc::xprt::fabric::raw {

BOOST_FIXTURE_TEST_SUITE(handshake, Rig)

BOOST_AUTO_TEST_CASE(rfc6581_9_1_a_reply_has_the_form_of_its_request) {
  const struct {
    int flags;
    int revision;
    std::string offer;
    std::string answer;
    uint32_t read_depth;
  } cases[] = {
      {enhanced, 2, depths(128, 0), depths(0, 128), 128},  // Linux's NFS client.
      {enhanced | crc, 2, depths(4, 9), depths(9, 4), 4},
      {enhanced, 2, depths(500, 600), depths(128, 128), 128},
      {enhanced, 2, depths(0, 1), depths(1, 0), 0},
      {enhanced, 2, depths(0x3fff, 0x3fff), depths(0x3fff, 0x3fff), 128},
      {enhanced, 2, depths(0x4001, 0xc001), depths(1, 1), 1},  // RTR options without flag A.
      {0, 2, "", "", 1},
      {crc, 1, "", "", 1},
  };
  for (const auto& form : cases) {
    Rig rig;
    rig.request(start_frame("Req", form.flags, form.revision, form.offer + "ask"));
    BOOST_TEST(text_of(rig.endpoint->private_data()) == "ask");
    rig.start("answer");
    BOOST_TEST(rig.get_start_frame() ==
               start_frame("Rep", form.flags, form.revision, form.answer + "answer"));
    rig.until([&] { return rig.is_established; });
    BOOST_TEST(rig.endpoint->limits().read_depth == form.read_depth);
  }
}

BOOST_AUTO_TEST_CASE(a_request_may_come_a_byte_at_a_time_over_ipv6) {
  listen("::1");
  socket = connect();
  const std::string data = pattern(508);
  for (const char byte : start_frame("Req", enhanced, 2, depths(1, 1) + data)) {
    BOOST_REQUIRE(!endpoint);
    put({&byte, 1});
    settle();
  }
  BOOST_REQUIRE(endpoint);
  BOOST_TEST(text_of(endpoint->private_data()) == data);
  BOOST_TEST(endpoint->peer_address().to_string() == local_address_of(socket.get()).to_string());
}

BOOST_AUTO_TEST_CASE(rfc5044_7_1_2_a_responder_sends_no_fpdu_first) {
  request(start_frame("Req", 0, 1, ""));
  start();
  get_start_frame();
  until([&] { return is_established; });
  std::string message = "early";
  BOOST_TEST(post({}, message));
  const std::string first = fpdu(tagged(op_write | last, 0, 0, ""), false);
  put(first.substr(0, first.size() - 1));
  BOOST_TEST(silent());
  put(first.substr(first.size() - 1));
  BOOST_TEST(get_fpdu() == send_message(1, message));
}

BOOST_AUTO_TEST_CASE(rfc6581_9_2_peer_to_peer_start_up_takes_each_kind_of_rtr) {
  const struct {
    std::string offer;
    std::string answer;
    std::string rtr;
    uint32_t next_msn;
  } cases[] = {
      {depths(0xc001, 0xc001), depths(0x8001, 0x8001), tagged(op_write | last, 1, 0, ""), 1},
      {depths(0x8001, 0x0001), depths(0x8001, 0x8001), tagged(op_write | last, 1, 0, ""), 1},
      {depths(0x8001, 0x4000), depths(0x8001, 0x4001), read_request(1, 1, 0, 0), 1},
      {depths(0xc001, 0x0001), depths(0xc001, 0x0001), send_message(1, ""), 2},
  };
  for (const auto& form : cases) {
    std::string buffer(8, 0);
    Rig rig;
    rig.request(start_frame("Req", enhanced, 2, form.offer));
    rig.start();
    rig.post_receive(buffer);
    BOOST_TEST(rig.get_start_frame() == start_frame("Rep", enhanced, 2, form.answer));
    rig.put_fpdu(form.rtr);
    if (form.rtr == read_request(1, 1, 0, 0)) {
      BOOST_TEST(rig.get_fpdu() == tagged(op_response | last, 7, 9, ""));
    }
    rig.put_fpdu(send_message(form.next_msn, "call"));
    BOOST_TEST(rig.silent());
    BOOST_TEST(rig.sizes == std::vector<uint32_t>{4});
  }
}

BOOST_AUTO_TEST_CASE(rfc5044_7_1_1_a_rejection_carries_private_data) {
  request(start_frame("Req", enhanced, 2, depths(1, 1)));
  endpoint->reject(bytes_of("full"));
  BOOST_TEST(get(100) == start_frame("Rep", enhanced | reject, 2, depths(1, 1) + "full"));
}

BOOST_AUTO_TEST_CASE(a_request_that_is_dropped_is_rejected) {
  request(start_frame("Req", 0, 1, ""));
  endpoint.reset();
  BOOST_TEST(get(100) == start_frame("Rep", reject, 1, ""));
}

BOOST_AUTO_TEST_CASE(rfc5044_7_1_1_bad_requests_are_refused) {
  const struct {
    std::string frame;
    const char* reason;
    std::string reply;
  } cases[] = {
      {start_frame("Req", markers, 1, ""), "markers", start_frame("Rep", reject, 1, "")},
      {start_frame("Req", 0, 0, ""), "revision", start_frame("Rep", reject, 1, "")},
      {start_frame("Req", 0, 3, ""), "revision", start_frame("Rep", reject, 2, "")},
      {start_frame("Req", 0, 1, pattern(513)), "512 bytes", ""},
      {start_frame("Req", enhanced, 2, "abc"), "Read depths", ""},
      {start_frame("Rep", 0, 1, ""), "does not speak iWARP", ""},
      {"\x80", "does not speak iWARP", ""},
  };
  for (const auto& bad : cases) {
    Rig rig;
    rig.request(bad.frame);
    BOOST_TEST(!rig.endpoint);
    BOOST_TEST(rig.refusals.at(0).find(bad.reason) != std::string::npos, rig.refusals[0]);
    BOOST_TEST(rig.get(100) == bad.reply);
  }
}

BOOST_AUTO_TEST_CASE(a_peer_that_is_not_allowed_is_dropped_before_it_speaks) {
  allowed = false;
  socket = connect();
  BOOST_TEST(get(1).empty());
  BOOST_TEST(asked == 1);
  BOOST_TEST(refusals.empty());
}

BOOST_AUTO_TEST_CASE(peers_that_hang_up_before_they_are_accepted_leave_the_listener_whole) {
  listen("127.0.0.1", 2);
  for (unsigned peers = 1; peers <= 10; ++peers) {
    connect().reset();
    until([&] { return asked == peers; });
  }
  socket = connect();
  put(start_frame("Req", 0, 1, ""));
  until([&] { return bool(endpoint); });
  BOOST_TEST(asked == 11);
}

BOOST_AUTO_TEST_CASE(unfinished_handshakes_are_bounded_and_timed) {
  listen("127.0.0.1", 2);
  const Fd mute[] = {connect(), connect()};
  until([&] { return asked == 2; });
  socket = connect();
  put(start_frame("Req", 0, 1, ""));
  pass(options.handshake_timeout - 1ms);
  BOOST_TEST(asked == 2);
  BOOST_TEST(refusals.empty());
  pass(1ms);
  BOOST_TEST(refusals.size() == 2);
  BOOST_TEST(bool(endpoint));
}

BOOST_AUTO_TEST_CASE(an_initiator_follows_its_options) {
  BOOST_TEST(be_dialled("ask") == start_frame("Req", enhanced, 2, depths(128, 128) + "ask"));
  put(start_frame("Rep", enhanced, 2, depths(3, 128) + "answer"));
  until([&] { return is_established; });
  BOOST_TEST(text_of(endpoint->private_data()) == "answer");
  BOOST_TEST(endpoint->limits().read_depth == 3);

  Rig old;
  old.options.crc = true;
  old.options.mpa_revision = 1;
  BOOST_TEST(old.be_dialled() == start_frame("Req", crc, 1, ""));
}

BOOST_AUTO_TEST_CASE(rfc5044_7_1_1_either_side_can_turn_the_crc_on) {
  for (const bool initiator_asks : {false, true}) {
    std::string message = "hello";
    Rig rig;
    rig.options.crc = initiator_asks;
    rig.with_crc = true;
    rig.be_dialled();
    rig.put(start_frame("Rep", initiator_asks ? 0 : crc, 1, ""));
    rig.until([&] { return rig.is_established; });
    rig.post({}, message);
    BOOST_TEST(rig.get_fpdu() == send_message(1, message));
  }
}

BOOST_AUTO_TEST_CASE(rfc5044_7_1_1_a_responder_can_require_the_crc) {
  options.crc = true;
  with_crc = true;
  request(start_frame("Req", 0, 1, ""));
  start();
  BOOST_TEST(get_start_frame() == start_frame("Rep", crc, 1, ""));
  put(fpdu(tagged(op_write | last, 0, 0, ""), true));
  BOOST_TEST(silent());
  put(fpdu(tagged(op_write | last, 0, 0, ""), false));
  BOOST_TEST(terminate_code() == 0x2002);
}

BOOST_AUTO_TEST_CASE(an_initiator_explains_bad_replies) {
  const std::pair<std::string, const char*> cases[] = {
      {start_frame("Rep", markers, 1, ""), "markers"},
      {start_frame("Rep", 0, 3, ""), "revision"},
      {start_frame("Rep", enhanced | reject, 2, ""), "rejected"},
      {start_frame("Req", 0, 1, ""), "does not speak iWARP"},
      {"MPA ID", "hung up"},
  };
  for (const auto& [reply, words] : cases) {
    Rig rig;
    rig.be_dialled();
    rig.put(reply);
    rig.socket.reset();
    BOOST_TEST(rig.fails_with(words), words);
    BOOST_TEST(!rig.is_established);
  }
}

BOOST_AUTO_TEST_CASE(an_initiator_gets_the_private_data_of_a_rejection) {
  be_dialled();
  put(start_frame("Rep", enhanced | reject, 2, depths(0, 0) + "full"));
  BOOST_TEST(fails_with("rejected"));
  BOOST_TEST(text_of(endpoint->private_data()) == "full");
}

BOOST_AUTO_TEST_CASE(rfc6581_9_1_a_responder_that_would_read_too_deep_is_terminated) {
  be_dialled();
  put(start_frame("Rep", enhanced, 2, depths(1, 129)));
  BOOST_TEST(terminate_code() == 0x2006);
  BOOST_TEST(!is_established);
}

BOOST_AUTO_TEST_CASE(rfc6581_9_2_a_responder_that_wants_an_rtr_unasked_is_terminated) {
  be_dialled();
  put(start_frame("Rep", enhanced, 2, depths(0x8001, 0x4001)));
  BOOST_TEST(terminate_code() == 0x2007);
  BOOST_TEST(!is_established);
}

// A passive siw overlooks what arrives right behind its reply.
BOOST_AUTO_TEST_CASE(an_initiator_sends_empty_writes_to_a_silent_responder_until_it_speaks) {
  be_dialled();
  put(start_frame("Rep", enhanced, 2, depths(1, 1)));
  BOOST_TEST(silent());
  for (int i = 0; i < 2; ++i) {
    pass(1s);
    BOOST_TEST(get_fpdu() == tagged(op_write | last, 1, 0, ""));
  }
  put_fpdu(tagged(op_write | last, 0, 0, ""));
  settle();
  pass(10s);
  BOOST_TEST(silent());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::xprt::fabric::raw
