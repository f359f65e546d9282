// Our wire formats, judged by the Linux kernel's traffic and by Wireshark's dissectors.
#include <sys/mman.h>

#include <boost/algorithm/hex.hpp>
#include <boost/test/unit_test.hpp>

#include "base/fd.h"
#include "rdmarpc/client.h"
#include "rdmarpc/server.h"
#include "rpc/private_data.h"
#include "rpc/rdma_header.h"
#include "tests/interop/recorder.h"
#include "xprt/fabric/iwarp/fpdu.h"
#include "xprt/fabric/iwarp/handshake.h"

namespace rdmarpc::interop {
namespace {

namespace iwarp = xprt::fabric::iwarp;

const std::vector<std::string> header_fields = {
    "rpcordma.xid",         "rpcordma.flow_control", "rpcordma.msg_type",   "rpcordma.position",
    "rpcordma.rdma_handle", "rpcordma.rdma_length",  "rpcordma.rdma_offset"};

Bytes bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

/// Reads a connection with our own decoders, and checks that each header encodes to the same bytes.
class Reading {
 public:
  explicit Reading(const std::vector<Segment>& segments) {
    for (const Segment& segment : segments) {
      Direction& direction = segment.from_client ? client_ : server_;
      direction.pending += segment.bytes;
      while (const size_t size =
                 direction.greeted ? take_fpdu(direction) : take_start_frame(direction)) {
        direction.pending.erase(0, size);
      }
    }
    BOOST_TEST(client_.pending.size() + server_.pending.size() == 0);
  }

  void compare_with(const Fields& dissected) {
    for (const std::string& field : header_fields) {
      BOOST_TEST(numbers(dissected.at(field)) == fields_[field], field);
    }
  }

  std::vector<rpc::RdmaHeader> headers;
  std::vector<rpc::PrivateData> offers;
  size_t fpdus = 0;

 private:
  struct Direction {
    iwarp::StartFrameReader start;
    bool greeted = false;
    std::string pending{};
    std::vector<std::byte> message{};
  };

  size_t take_start_frame(Direction& direction) {
    const size_t size = std::min(direction.pending.size(), direction.start.wanted());
    direction.greeted = direction.start.add(bytes_of(direction.pending).first(size)) ==
                        iwarp::StartFrameReader::Result::complete;
    BOOST_REQUIRE(direction.start.error().empty());
    if (direction.greeted) {
      offers.push_back(rpc::find_private_data(direction.start.frame().private_data));
    }
    return size;
  }

  size_t take_fpdu(Direction& direction) {
    const Bytes bytes = bytes_of(direction.pending);
    const size_t header_size = iwarp::header_size(bytes);
    iwarp::Header header;
    if (bytes.size() < header_size) {
      return 0;
    }
    BOOST_REQUIRE(!iwarp::decode(bytes.first(header_size), header));
    const size_t size = header_size + header.size + iwarp::trailer_size(header.size);
    if (bytes.size() < size) {
      return 0;
    }
    ++fpdus;
    if (header.operation >= iwarp::Operation::send) {
      const Bytes payload = bytes.subspan(header_size, header.size);
      direction.message.insert(direction.message.end(), payload.begin(), payload.end());
      if (header.last) {
        take_message(std::exchange(direction.message, {}));
      }
    }
    return size;
  }

  void take_message(Bytes message) {
    rpc::RdmaHeader& header = headers.emplace_back();
    xdr::Decoder decoder(message);
    BOOST_REQUIRE(rpc::decode_rdma_header(decoder, {8, 64}, header) == rpc::RdmaHeaderFault::none);
    std::vector<std::byte> again(header.encoded_size());
    xdr::Encoder encoder(again);
    rpc::encode_rdma_header(encoder, header);
    BOOST_TEST(encoder.ok());
    BOOST_TEST(std::ranges::equal(again, message.first(message.size() - decoder.rest().size())));

    fields_["rpcordma.xid"].push_back(header.xid);
    fields_["rpcordma.flow_control"].push_back(header.credits);
    fields_["rpcordma.msg_type"].push_back(static_cast<uint32_t>(header.proc));
    for (const rpc::ReadSegment& segment : header.read_list) {
      fields_["rpcordma.position"].push_back(segment.position);
      note({&segment.target, 1});
    }
    note(header.write_segments);
    note(header.reply_chunk);
  }

  void note(std::span<const rpc::Segment> segments) {
    for (const rpc::Segment& segment : segments) {
      fields_["rpcordma.rdma_handle"].push_back(segment.handle);
      fields_["rpcordma.rdma_length"].push_back(segment.length);
      fields_["rpcordma.rdma_offset"].push_back(segment.offset);
    }
  }

  Direction client_{iwarp::StartFrameReader(iwarp::StartFrame::Kind::request)};
  Direction server_{iwarp::StartFrameReader(iwarp::StartFrame::Kind::reply)};
  std::map<std::string, Numbers> fields_;
};

std::vector<Fields> dissect_headers(const std::string& capture, std::vector<std::string> more) {
  more.insert(more.end(), header_fields.begin(), header_fields.end());
  return dissect(capture, more);
}

size_t occurrences(const std::string& text, const std::string& words) {
  size_t count = 0;
  for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1)) {
    ++count;
  }
  return count;
}

// Just enough NFSv3: tshark puts a Write chunk back only into a reply that it knows.
struct ReadArguments {
  uint32_t handle_size = 4;
  uint32_t handle = 1;
  uint64_t offset = 0;
  uint32_t count = 0;
};

struct ReadResults {
  uint32_t status = 0;
  bool has_attributes = false;
  uint32_t count = 0;
  bool eof = true;
  xdr::Bulk data;
};

struct WriteArguments {
  ReadArguments range;
  uint32_t stable = 0;
  xdr::Bulk data;
};

struct WriteResults {
  uint32_t status = 0;
  std::array<bool, 2> has_attributes{};
  uint32_t count = 0;
  uint32_t committed = 0;
  uint64_t verifier = 0;
};

constexpr uint32_t nfs = 100003;
constexpr Procedure<xdr::Void, xdr::Void> null{nfs, 3, 0};
constexpr Procedure<ReadArguments, ReadResults> read{nfs, 3, 6};
constexpr Procedure<WriteArguments, WriteResults> write{nfs, 3, 7};
/// Opaque data is not eligible for direct placement, so much of it makes a long call and reply.
constexpr Procedure<xdr::Opaque, xdr::Opaque> mirror{0x2fff0002, 1, 1};

const std::array<std::byte, 150'000> zeros{};

void add_programs(Server& server) {
  Program program("nfs", nfs, 3);
  program.add(read, [](const ReadArguments& range) {
    return ReadResults{.count = range.count, .data = {Bytes(zeros).first(range.count)}};
  });
  program.add(write, [](const WriteArguments& arguments) {
    return WriteResults{.count = arguments.range.count};
  });
  server.add(program);
  server.add(Program("mirror", mirror.program, 1).add(mirror, [](const xdr::Opaque& data) {
    return data;
  }));
}

// The sizes are multiples of 4, since tshark does not restore the padding of a chunk.
void make_calls(const Address& address) {
  ClientOptions options;
  options.transport.crc = true;
  const Client client("rdma+tcp://" + address.to_string(), options);
  client.call(null).value();
  client.call(write, {.range = {.count = 100'000}, .data = {Bytes(zeros).first(100'000)}}).value();
  client.call(read, {.count = 150'000}, {.max_bulk = 150'000}).value();
  client.call(mirror, {Bytes(zeros).first(20'000)}).value();
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_kernels_headers_decode_and_encode_to_the_same_bytes) {
  for (const auto& [capture, count] : {std::pair{"captures/linux-6.1-nfs3-siw.pcap", 148U},
                                       {"captures/linux-6.1-nfs41-siw.pcap", 86U}}) {
    const std::vector<Fields> packets = dissect_headers(capture, {"tcp.dstport", "tcp.payload"});
    std::vector<Segment> segments;
    for (const Fields& packet : packets) {
      for (const std::string& hex : packet.at("tcp.payload")) {
        segments.push_back(
            {packet.at("tcp.dstport").at(0) == "20049", boost::algorithm::unhex(hex)});
      }
    }
    Reading reading(segments);
    BOOST_TEST(reading.headers.size() == count);
    BOOST_TEST((reading.offers.at(0) == rpc::PrivateData{true, 4096, 4096}));
    reading.compare_with(merged(packets));
  }
}

BOOST_AUTO_TEST_CASE(tshark_decodes_our_traffic) {
  Server server(ServerOptions{.shards = 1});
  add_programs(server);
  const Url url = server.listen("rdma+tcp://127.0.0.1:0");
  const std::vector<Segment> segments = record(*Address::parse(url.host, *url.port), make_calls);
  const Fd file(memfd_create("capture", 0));
  const std::string capture = "/proc/self/fd/" + std::to_string(file.get());
  write_capture(capture, segments);

  Reading reading(segments);
  const Fields seen = merged(
      dissect_headers(capture, {"iwarp_mpa.crc_flag", "iwarp_rdma.opcode", "iwarp_rdma.rdmardsz",
                                "rpc.msgtyp", "rpc.state_accept", "nfs.count3"}));
  reading.compare_with(seen);
  BOOST_TEST(numbers(seen.at("iwarp_mpa.crc_flag")) == (Numbers{1, 1}));
  BOOST_TEST(seen.at("iwarp_rdma.opcode").size() == reading.fpdus);
  // The last call and its reply are RDMA_NOMSG: a position-zero chunk, and a Reply chunk.
  BOOST_TEST(numbers(seen.at("rpcordma.msg_type")) == (Numbers{0, 0, 0, 0, 0, 0, 1, 1}));
  BOOST_TEST(numbers(seen.at("rpcordma.position")) == (Numbers{68, 0}));
  BOOST_TEST(numbers(seen.at("iwarp_rdma.rdmardsz")) == (Numbers{100'000, 20'044}));
  BOOST_TEST(rpc::chunk_length(reading.headers.at(5).write_segments) == 150'000);
  BOOST_TEST(rpc::chunk_length(reading.headers.at(7).reply_chunk) == 20'028);
  BOOST_TEST(numbers(seen.at("rpc.msgtyp")) == (Numbers{0, 1, 0, 1, 0, 1, 0, 1}));
  BOOST_TEST(numbers(seen.at("rpc.state_accept")) == (Numbers{0, 0, 0, 0}));
  BOOST_TEST(numbers(seen.at("nfs.count3")) == (Numbers{100'000, 100'000, 150'000, 150'000}));

  const std::string trees = dissect_fully(capture);
  BOOST_TEST(occurrences(trees, "Good CRC32") == reading.fpdus);
  BOOST_TEST(occurrences(trees, "Malformed") == 0);
  BOOST_TEST(occurrences(trees, "Expert Info (Error") == 0);
}

}  // namespace rdmarpc::interop
