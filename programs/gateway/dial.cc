#include "programs/gateway/dial.h"

#include "base/descriptors.h"
#include "base/log.h"
#include "xprt/net/socket.h"

namespace rdmarpc::gateway {

Dial::Dial(Upstream& upstream, Loop& loop, const TransportOptions& options, ClientProof client,
           Done done)
    : upstream_(upstream),
      loop_(loop),
      options_(options),
      client_(client),
      done_(std::move(done)),
      first_(upstream.preferred()),
      backoff_([this] { try_address(); }),
      deadline_([this] {
        give_up_address(fmt::format("no answer for {} ms; check the route to it and any firewall",
                                    options_.handshake_timeout.count()));
      }) {}

void Dial::start() {
  if (const Duration backoff = upstream_.backoff(loop_.now()); backoff.count() != 0) {
    backoff_.start(loop_, backoff);
  } else {
    try_address();
  }
}

void Dial::cancel() {
  backoff_.cancel();
  deadline_.cancel();
  watch_.reset();
  socket_.reset();
}

void Dial::try_address() {
  try {
    socket_ = upstream_.connect(upstream_.addresses()[place()], options_, client_);
    if (is_reserved_descriptor(socket_.get())) {
      throw Error(descriptors_reserved_text, EMFILE);
    }
    watch_.emplace(loop_, socket_.get(), [this](uint32_t /*events*/) {
      finish();
      return true;
    });
  } catch (const Error& error) {
    give_up_address(error.what());
    return;
  }
  watch_->want(EPOLLOUT);
  deadline_.start(loop_, options_.handshake_timeout);
}

void Dial::give_up_address(const std::string& error) {
  cancel();
  if (++tried_ < upstream_.addresses().size()) {
    try_address();
  } else {
    done_({}, error);
  }
}

void Dial::finish() {
  if (const int error = xprt::socket_error(socket_.get()); error != 0) {
    give_up_address(xprt::connect_error_text(error));
    return;
  }
  Fd socket = std::move(socket_);
  cancel();
  upstream_.connected(place());
  done_(std::move(socket), {});
}

}  // namespace rdmarpc::gateway
