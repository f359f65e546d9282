// Serves or calls the rpcgen program in blocks.x. tcp:// means libtirpc's own transport here.
#include <blocks.h>
#include <netinet/tcp.h>

#include <future>

#include "base/fd.h"
#include "base/histogram.h"
#include "bench/loads/load.h"
#include "rdmarpc/address.h"
#include "rdmarpc/tirpc.h"

extern "C" void blocks_1(svc_req* request, SVCXPRT* transport);

namespace rdmarpc::bench {
namespace {

constexpr u_int block_size = 1 << 20;
/// The most that libtirpc takes, and its fastest.
constexpr u_int record_buffer_size = 256 << 10;

block test_block() {
  static std::vector<uint64_t> words = [] {
    std::vector<uint64_t> made(block_size / sizeof(uint64_t));
    for (size_t i = 0; i < made.size(); ++i) {
      made[i] = i * sizeof(uint64_t);
    }
    return made;
  }();
  return {block_size, reinterpret_cast<char*>(words.data())};
}

bool is_test_block(const block& data) {
  return data.block_len == block_size &&
         holds_offsets(std::as_bytes(std::span(data.block_val, data.block_len)), 0);
}

Address address_of(const Url& url) {
  const std::optional<Address> address = Address::parse(url.host, url.port.value_or(0));
  require(address.has_value(), "the host must be a numeric address");
  return address.value_or(Address());
}

Fd tcp_socket(const Address& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM, 0));
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return socket;
}

void serve(const Operands& operands) {
  const Url url = Url::parse(operands[0]);
  Fd socket;
  SVCXPRT* transport = nullptr;
  if (url.scheme == "tcp") {
    const Address address = address_of(url);
    socket = tcp_socket(address);
    require(bind(socket.get(), address.data(), address.size()) == 0 &&
                listen(socket.get(), SOMAXCONN) == 0,
            "cannot listen");
    transport = svc_vc_create(socket.get(), record_buffer_size, record_buffer_size);
  } else {
    transport = rdmarpc_svc_create(operands[0].c_str());
  }
  require(transport != nullptr && svc_reg(transport, BLOCKS, BLOCKS_V1, blocks_1, nullptr) != 0,
          "cannot serve");
  std::puts("ready");
  std::fflush(stdout);
  svc_run();
}

class Connection {
 public:
  explicit Connection(const Url& url) {
    if (url.scheme == "tcp") {
      const Address address = address_of(url);
      const netbuf peer{address.size(), address.size(), const_cast<sockaddr*>(address.data())};
      socket_ = tcp_socket(address);
      client_.reset(clnt_vc_create(socket_.get(), &peer, BLOCKS, BLOCKS_V1, record_buffer_size,
                                   record_buffer_size));
    } else {
      client_.reset(rdmarpc_clnt_create(url.to_string().c_str(), BLOCKS, BLOCKS_V1));
    }
    require(client_ != nullptr, "cannot connect");
  }

  bool null() { return blocks_null_1(nullptr, nullptr, client_.get()) == RPC_SUCCESS; }

  bool read() {
    u_int size = block_size;
    block data{};
    const bool right =
        blocks_read_1(&size, &data, client_.get()) == RPC_SUCCESS && is_test_block(data);
    std::free(data.block_val);
    return right;
  }

  bool write() {
    block data = test_block();
    bool_t right = FALSE;
    return blocks_write_1(&data, &right, client_.get()) == RPC_SUCCESS && right != FALSE;
  }

 private:
  struct Destroy {
    void operator()(CLIENT* client) const { clnt_destroy(client); }
  };

  Fd socket_;
  std::unique_ptr<CLIENT, Destroy> client_;
};

void call(const Operands& operands) {
  const std::string& name = operands[1];
  require(name == "null" || name == "read" || name == "write", "no such operation");
  const auto operation = name == "null"   ? &Connection::null
                         : name == "read" ? &Connection::read
                                          : &Connection::write;
  std::vector<Connection> connections;
  while (connections.size() < std::stoul(operands[2])) {
    connections.emplace_back(Url::parse(operands[0]));
  }

  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = seconds_from_now(operands[3]);
  std::vector<std::future<PreciseHistogram>> threads;
  threads.reserve(connections.size());
  for (Connection& connection : connections) {
    threads.push_back(std::async(std::launch::async, [&] {
      PreciseHistogram latency;
      for (Clock::time_point now = Clock::now(); now < deadline;) {
        require((connection.*operation)(), "a call failed, or its data was wrong");
        const Clock::time_point sent = std::exchange(now, Clock::now());
        latency.add(now - sent);
      }
      return latency;
    }));
  }
  PreciseHistogram latency;
  for (std::future<PreciseHistogram>& thread : threads) {
    latency += thread.get();
  }
  report(latency.count(), name == "null" ? 0 : block_size, start, latency.percentile_us(50));
}

}  // namespace
}  // namespace rdmarpc::bench

bool_t blocks_null_1_svc(void* /*none*/, void* /*results*/, svc_req* /*request*/) { return TRUE; }

// NOLINTNEXTLINE(readability-non-const-parameter): rpcgen declares it
bool_t blocks_read_1_svc(u_int* size, block* data, svc_req* /*request*/) {
  *data = rdmarpc::bench::test_block();
  data->block_len = std::min(data->block_len, *size);
  return TRUE;
}

bool_t blocks_write_1_svc(block* data, bool_t* right, svc_req* /*request*/) {
  *right = rdmarpc::bench::is_test_block(*data) ? TRUE : FALSE;
  return TRUE;
}

int blocks_1_freeresult(SVCXPRT* /*transport*/, xdrproc_t /*routine*/, caddr_t /*results*/) {
  return TRUE;
}

int main(int argc, char** argv) {
  using namespace rdmarpc::bench;
  constexpr std::array usage{"URL", "null|read|write", "CONNECTIONS", "SECONDS"};
  return argc == 2 ? run(argc, argv, std::span(usage).first(1), serve)
                   : run(argc, argv, usage, call);
}
