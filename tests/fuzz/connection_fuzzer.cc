// A whole server connection: from a peer's bytes through iWARP, RPC-over-RDMA and the dispatcher to
// handlers. The input also decides when the loop runs, when time passes and when handlers answer.
// All that the server sends must be well formed, and every call must be back at the end.
#include <deque>

#include "programs/echo/echo.h"
#include "rdmarpc/log.h"
#include "rpc/private_data.h"
#include "rpc/rdma_header.h"
#include "svc/shards/shard.h"
#include "tests/fuzz/framing.h"
#include "tests/fuzz/script.h"
#include "xprt/fabric/iwarp/endpoint.h"
#include "xprt/rdma/connection.h"

namespace rdmarpc::fuzz {
namespace {

namespace iwarp = xprt::fabric::iwarp;
using iwarp::Operation;

enum Action : uint8_t {
  send_message,
  send_again,
  answer_read,
  answer_callback,
  send_raw,
  run_loop,
  run_without_reading,
  run_helpers,
  pass_time,
  answer_held,
  drain,
  action_count,
};

constexpr size_t max_steps = 64;
constexpr size_t max_payload = size_t{32} << 10;

struct Two {
  xdr::Bulk first;
  xdr::Opaque between;
  xdr::Bulk second;
};

constexpr uint32_t program_number = 7;
constexpr auto mirror = Procedure<Two, Two>{program_number, 1, 1}.as_idempotent();
constexpr Procedure<Two, Two> held_mirror{
    .program = program_number, .version = 1, .number = 2, .idempotent = false};
constexpr auto call_back = Procedure<uint32_t, uint32_t>{program_number, 1, 3}.as_idempotent();

/// The client, as far as iWARP goes.
class RawClient {
 public:
  explicit RawClient(Fd socket) : socket_(std::move(socket)) {}

  void send_message(Bytes message) {
    last_.assign(message.begin(), message.end());
    append_fpdu(output_, {.msn = msn_++}, message);
  }

  /// With the xid raised by `step`, in the transport header and wherever else it stands.
  void send_again(uint32_t step) {
    Buffer message = last_;
    for (size_t at = 0; at + 4 <= message.size(); at += 4) {
      if (std::equal(&last_[0], &last_[3] + 1, &last_[at])) {
        message[at] = static_cast<std::byte>(std::to_integer<uint32_t>(message[at]) + step);
      }
    }
    send_message(message);
  }

  /// With `start` and then zeros.
  void answer_read(Bytes start) {
    if (!reads_.empty()) {
      const iwarp::ReadRequest request = reads_.front();
      reads_.pop_front();
      Buffer data(start.begin(), start.end());
      data.resize(request.size);
      append_fpdu(output_,
                  {.operation = Operation::read_response,
                   .stag = request.sink_stag,
                   .offset = request.sink_offset},
                  data);
    }
  }

  /// `rest` follows the reply's xid.
  void answer_callback(uint32_t credits, Bytes rest) {
    send_message(
        encoded(callback_xid_, 1U, credits, 0U, 0U, 0U, 0U, callback_xid_, xdr::Raw{rest}));
  }

  void send_raw(Bytes bytes) { output_.insert(output_.end(), bytes.begin(), bytes.end()); }

  void write() {
    const ssize_t sent = send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
    output_.erase(output_.begin(), output_.begin() + std::max<ssize_t>(sent, 0));
  }

  void read() {
    static std::array<std::byte, size_t{256} << 10> buffer;
    const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    input_.insert(input_.end(), buffer.begin(), buffer.begin() + std::max<ssize_t>(size, 0));
    Script rest(input_);
    while (!greeted_ && !rest.empty()) {
      greeted_ =
          reply_.add(rest.bytes(reply_.wanted())) == iwarp::StartFrameReader::Result::complete;
      require(reply_.error().empty(), "the MPA Reply is sound");
    }
    Bytes bytes = rest.bytes(input_.size());
    while (take_fpdu(bytes)) {
    }
    input_.erase(input_.begin(), input_.end() - std::ssize(bytes));
  }

  void hang_up() { socket_.reset(); }

 private:
  bool take_fpdu(Bytes& bytes) {
    const size_t header_size = iwarp::header_size(bytes);
    iwarp::Header header;
    if (bytes.size() < header_size) {
      return false;
    }
    require(!iwarp::decode(bytes.first(header_size), header), "each FPDU is sound");
    const size_t size = header_size + header.size + iwarp::trailer_size(header.size);
    if (bytes.size() < size) {
      return false;
    }
    const Bytes payload = bytes.subspan(header_size, header.size);
    bytes = bytes.subspan(size);
    if (header.operation == Operation::read_request) {
      reads_.push_back(
          iwarp::ReadRequest::decode(payload.first<iwarp::ReadRequest::encoded_size>()));
      require(reads_.back().size <= max_payload + rpc::header_allowance,
              "Reads stay within the payload limit");
    } else if (header.operation == Operation::send ||
               header.operation == Operation::send_invalidate) {
      message_.insert(message_.end(), payload.begin(), payload.end());
      if (header.last) {
        check_message(std::exchange(message_, {}));
      }
    }
    return true;
  }

  void check_message(Bytes message) {
    rpc::RdmaHeader header;
    xdr::Decoder decoder(message);
    const rpc::RdmaHeaderFault fault = rpc::decode_rdma_header(decoder, {64, 1024}, header);
    // ERR_VERS repeats the version that it refuses.
    require(fault == rpc::RdmaHeaderFault::none || header.proc == rpc::RdmaProc::error,
            "each header is sound");
    require(header.credits != 0 && header.read_list.empty(),
            "credits are granted, and no Read chunk offered");
    if (header.proc == rpc::RdmaProc::msg) {
      const auto head = rpc::peek(decoder.rest());
      require(head && head->xid == header.xid, "both xids agree");
      if (head->type == rpc::MsgType::call) {
        callback_xid_ = header.xid;
      } else {
        require(rpc::decode_reply(decoder).code != Status::Code::bad_reply, "each reply is sound");
      }
    }
  }

  Fd socket_;
  Buffer output_;
  Buffer input_;
  Buffer last_;
  Buffer message_;  // The FPDUs of a Send so far.
  iwarp::StartFrameReader reply_{iwarp::StartFrame::Kind::reply};
  bool greeted_ = false;
  uint32_t msn_ = 1;
  uint32_t callback_xid_ = 0;
  std::deque<iwarp::ReadRequest> reads_;
};

/// One shard on this thread, with a clock and helpers that move only when told.
class Rig final : private Environment {
 public:
  explicit Rig(uint32_t flags) {
    ServerOptions options;
    options.transport.max_payload = max_payload;
    options.transport.spin = {};
    options.transport.credits = (flags & 1) != 0 ? 2 : 16;
    options.transport.send_queue_depth = (flags & 2) != 0 ? 2 : 64;
    options.transport.max_segments = (flags & 4) != 0 ? 2 : 64;
    options.pool_budget = (flags & 8) != 0 ? size_t{256} << 10 : size_t{8} << 20;
    options.reply_cache_size = (flags & 16) != 0 ? 1024 : size_t{1} << 20;
    shard_ = svc::Shard::make(svc::Engine::for_server(options, static_cast<Environment*>(this)), 0);
    auto programs = std::make_shared<svc::ProgramTable>();
    programs->add(echo::program());
    programs->add(program());
    shard_->set_programs(programs);
  }

  void accept(Fd socket, iwarp::StartFrame request) {
    auto connection = std::make_unique<xprt::rdma::RdmaConnection>(
        xprt::Placement{shard_.get(), account_}, xprt::Connection::Role::server,
        transport_traits("rdma+tcp"),
        iwarp::make_responder(std::move(socket), *Address::parse("127.0.0.1", 1),
                              std::move(request), shard_->options(), 1),
        false);
    require(connection->prepare().empty(), "a connection can be prepared");
    shard_->loop().post([this, connection = std::move(connection)]() mutable {
      shard_->adopt(std::move(connection));
    });
  }

  bool run_loop() { return shard_->loop().run_once({}); }
  void pass(Duration time) { now_ += time; }
  void drain() {
    shard_->loop().post([this] { shard_->drain(); });
  }

  bool run_helpers() {
    std::vector<Job> jobs = std::exchange(jobs_, {});
    for (Job& job : jobs) {
      job();
    }
    return !jobs.empty();
  }

  void answer_held(bool drop) {
    if (!held_.empty()) {
      auto [call, arguments] = std::move(held_.front());
      held_.pop_front();
      if (!drop) {
        call.reply(arguments);
      }
    }
  }

  /// Once the client has gone, the connection must end of its own accord.
  void finish() {
    for (int passes = 0; run_loop() || run_helpers() || !held_.empty(); ++passes) {
      require(passes < 10'000, "the loop comes to rest");
      answer_held(false);
    }
    require(shard_->is_inactive() && shard_->connection_count() == 0, "the connection ends");
    require(shard_->calls_in_use() == 0 && shard_->memory().shares().bytes() == 0 &&
                account_->bytes == 0,
            "every call and buffer comes back");
    shard_->engine().handlers->workers.stop();
    shard_->finish();
    shard_.reset();
    run_helpers();
  }

 private:
  TimePoint now() override { return now_; }
  void offload(Job job) override { jobs_.push_back(std::move(job)); }

  Program program() {
    Program made("fuzz", program_number, 1);
    made.add(mirror, [](const Two& arguments) { return arguments; });
    made.add(held_mirror,
             [this](Call call, Two arguments) { held_.emplace_back(std::move(call), arguments); });
    made.add(call_back, [](Call call, uint32_t value) {
      const Peer peer = call.peer();
      peer.call_async(call_back, value,
                      [held = std::make_shared<Call>(std::move(call))](
                          const Result<uint32_t>& result) { held->reply(*result); });
    });
    return made;
  }

  TimePoint now_;
  std::vector<Job> jobs_;
  std::shared_ptr<ClientAccount> account_ = std::make_shared<ClientAccount>();
  std::shared_ptr<svc::Shard> shard_;
  std::deque<std::pair<Call, Two>> held_;
};

iwarp::StartFrame request_from(Script& script) {
  const uint32_t flags = script.number(1);
  const uint32_t send_size = (script.below(8) + 1) * 1024;
  const uint32_t receive_size = (script.below(8) + 1) * 1024;
  iwarp::StartFrame request = iwarp::make_request(
      2, (flags & 1) != 0, rpc::encode_private_data({(flags & 2) != 0, send_size, receive_size}));
  request.enhanced->ird = static_cast<uint16_t>(flags >> 4);
  return request;
}

Buffer step(Action action, const Buffer& bytes) {
  return octets({action, bytes.size() >> 8, bytes.size()}) + bytes;
}

}  // namespace

void run(Bytes input) {
  set_log_sink([](LogLevel, std::string_view) {});
  Script script(input);
  SocketPair sockets;
  RawClient client(std::move(sockets.far));
  Rig server(script.number(1));
  server.accept(std::move(sockets.near), request_from(script));
  const auto settle = [&](bool reading) {
    for (int passes = 0; passes < 8; ++passes) {
      client.write();
      if (!server.run_loop()) {
        break;
      }
      if (reading) {
        client.read();
      }
    }
  };
  for (size_t steps = 0; steps < max_steps && !script.empty(); ++steps) {
    switch (const uint32_t action = script.below(action_count)) {
      case send_message:
        client.send_message(script.bytes(script.number(2) % 8192));
        break;
      case send_again:
        client.send_again(script.below(4));
        break;
      case answer_read:
        client.answer_read(script.bytes(script.number(2)));
        break;
      case answer_callback: {
        const uint32_t credits = script.below(4);
        client.answer_callback(credits, script.bytes(script.number(1)));
        break;
      }
      case send_raw:
        client.send_raw(script.bytes(script.number(1)));
        break;
      case run_helpers:
        server.run_helpers();
        break;
      case pass_time:
        server.pass(std::chrono::seconds(script.number(1) * 2));
        break;
      case answer_held:
        server.answer_held(script.below(2) != 0);
        break;
      case drain:
        server.drain();
        break;
      default:
        settle(action == run_loop);
    }
  }
  settle(true);
  client.hang_up();
  server.finish();
}

std::vector<Buffer> seeds() {
  const Credential sys = Credential::sys({.machine_name = "host", .gid_count = 1});
  const auto call = [&](const auto& procedure, const auto&... arguments) {
    return written([&](xdr::Encoder& encoder) {
      rpc::encode_call(
          encoder, {0x51525354, procedure.program, 1, procedure.number, {sys.flavor, sys.body}});
      encoder(arguments...);
    });
  };
  const auto message = [](rpc::RdmaHeader header, const Buffer& payload) {
    header.xid = 0x51525354;
    header.credits = 16;
    return step(send_message, written([&](xdr::Encoder& encoder) {
                                rpc::encode_rdma_header(encoder, header);
                              }) + payload);
  };
  const Buffer turn = octets({run_loop, run_helpers, run_loop});
  const Buffer again = octets({send_again, 1}) + turn;
  const Buffer pull = turn + step(answer_read, {});
  const auto head = static_cast<uint32_t>(call(echo::null).size());
  const Buffer two = call(held_mirror, 3U, 0U, 0U, 1U, 0U);
  const std::vector<Buffer> scripts = {
      message({}, call(echo::null)) + turn + again + again + again + again + again,
      message({.write_segments = {{1, 3000, 0}, {1, 9000, 4}}, .write_counts = {2}},
              call(echo::read, 9001U, false)),
      message({.has_reply_chunk = true, .reply_chunk = {{1, 20, 0}, {2, 9000, 0}}},
              call(echo::read, 8000U, false)),
      message({.read_list = {{head + 4, {1, 5000, 0}}, {head + 4, {1, 1, 0}}}},
              call(echo::write, 5001U, false)) +
          pull + pull,
      message({.read_list = {{head + 4, {1, 2001, 0}}, {head + 2016, {2, 7, 0}}},
               .write_segments = {{3, 2004, 0}, {4, 8, 0}},
               .write_counts = {1, 1}},
              call(mirror, 2001U, 0U, 7U)) +
          pull + pull,
      message({.proc = rpc::RdmaProc::nomsg,
               .read_list = {{0, {1, static_cast<uint32_t>(two.size()), 0}}}},
              {}) +
          turn + step(answer_read, two) + turn + octets({answer_held, 0}),
      message({}, two) + turn + octets({send_again, 0, run_loop, answer_held, 0, send_again, 0}) +
          turn + octets({pass_time, 200}),
      message({}, call(call_back, 1U)) + turn + octets({answer_callback, 1, 24}) +
          encoded(1U, 0U, 0U, 0U, 0U, 5U) + turn + again + octets({drain}),
  };
  std::vector<Buffer> all;
  for (const Buffer& script : scripts) {
    all.push_back(octets({0x00, 0xf2, 3, 3}) + script + turn);
    all.push_back(octets({0x0b, 0x11, 0, 0}) + script + turn);
  }
  return all;
}

}  // namespace rdmarpc::fuzz
