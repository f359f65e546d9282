// Adds a transport class on abstract unix sockets, with the public headers alone, and uses it.
#include <rdmarpc/client.h>
#include <rdmarpc/server.h>
#include <rdmarpc/transport.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>

namespace {

using namespace rdmarpc;

const Address local_user = *Address::parse("127.0.0.9", 9);

class UnixTransport final : public StreamTransport {
 public:
  int listen(Address& address, unsigned backlog) override {
    address = address.port() != 0 ? address : address.with_port(77);
    const int socket = open(address, ::bind);
    ::listen(socket, static_cast<int>(backlog));
    return socket;
  }

  int accept(int listener, Address& peer) noexcept override {
    peer = local_user;
    return ::accept(listener, nullptr, nullptr);
  }

  int connect(const Address& peer) override {
    if (peer.port() == 6) {
      throw 6;  // Not even this may harm the library's threads.
    }
    return open(peer, ::connect);
  }

 private:
  static int open(const Address& address, int (*attach)(int, const sockaddr*, socklen_t)) {
    sockaddr_un name{AF_UNIX, {}};
    std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "rdmarpc-test-%d-%u", getpid(),
                  address.port());
    const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
    if (attach(socket, reinterpret_cast<sockaddr*>(&name), sizeof name) != 0) {
      close(socket);
      throw Error("no such luck");
    }
    return socket;
  }
};

void expect(bool holds, const char* what) {
  if (!holds) {
    throw std::runtime_error(std::string("expected ") + what);
  }
}

template <class Thrown, class Action>
void expect_error(const char* words, Action action) {
  try {
    action();
  } catch (const Thrown& error) {
    expect(std::string_view(error.what()).find(words) != std::string_view::npos, words);
    return;
  }
  expect(false, "an error");
}

void add(const char* scheme) { add_transport(scheme, 5, std::make_unique<UnixTransport>()); }

constexpr Procedure<xdr::Bulk, xdr::Bulk> echo{0x2fff0001, 1, 1};
constexpr Procedure<xdr::Void, std::string> who{0x2fff0001, 1, 2};

}  // namespace

int main() try {
  expect_error<InvalidArgument>("already", [] { add("tcp"); });
  expect_error<InvalidArgument>("scheme", [] { add("Unix:"); });
  add("unix");

  Server server;
  server.add(Program("test", echo.program, 1)
                 .add(echo, [](const xdr::Bulk& data) { return data; })
                 .add(who, [](Call& call, xdr::Void) {
                   return std::string(call.peer().scheme()) + " " +
                          call.peer().address().to_string();
                 }));
  const std::string url = server.listen("unix://127.0.0.1:0").to_string();
  expect(url == "unix://127.0.0.1:77", "the class's port");
  expect_error<Error>("no such luck", [&] { Server().listen(url); });
  expect_error<Error>("127.0.0.1:5: no such luck", [] { const Client nobody("unix://127.0.0.1"); });
  expect_error<Error>("not a std::exception", [] { const Client odd("unix://127.0.0.1:6"); });

  const Client client(url);
  expect(client.call(who).value() == "unix 127.0.0.9:9", "the class's scheme and peer");
  for (const size_t size : {0, 3, 1 << 20}) {
    std::vector<std::byte> data(size);
    std::ranges::generate(data, [n = 0]() mutable { return static_cast<std::byte>(++n % 251); });
    expect(std::ranges::equal(client.call(echo, {data}).value().bytes, data), "the same data");
  }

  server.set_allowed({Network::parse("127.0.0.1")});
  expect(!Client(url).call(who), "the allow list to apply");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
