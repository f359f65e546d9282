#include "xprt/tcp/record_stream.h"

#include <cerrno>

#include "xprt/net/socket.h"

namespace rdmarpc::xprt::tcp {

// After this many reads the loop's other connections get their turn.
constexpr int reads_per_pass = 4;

RecordStream::RecordStream(Owner& owner, Loop& loop, Deferred& flush, size_t max_record,
                           WhenPeerCloses when_peer_closes)
    : owner_(owner),
      loop_(loop),
      flush_(flush),
      when_peer_closes_(when_peer_closes),
      input_(max_record) {}

void RecordStream::start() {
  watch_.emplace(
      loop_, socket(), [this](uint32_t events) { return on_events(events); }, Watch::Kind::stream);
}

void RecordStream::await_connect() {
  connecting_ = true;
  watch_->want(EPOLLOUT);
}

void RecordStream::close() {
  stop();
  watch_.reset();
  socket_.reset();
}

bool RecordStream::on_events(uint32_t events) {
  if (is_open() && std::exchange(connecting_, false)) {
    watch_->want(EPOLLIN);
    owner_.connect_ended(socket_error(socket()));
    return true;
  }
  if ((events & EPOLLOUT) != 0) {
    flush_.schedule(loop_);
  }
  if (paused_ && (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
    if (when_peer_closes_ == WhenPeerCloses::keep_input && (events & (EPOLLHUP | EPOLLERR)) == 0) {
      pause_before_end();
    } else {
      owner_.stream_failed(socket_error(socket()));
    }
  }
  return (is_reading() && events != EPOLLOUT && read()) || events != EPOLLIN;
}

bool RecordStream::read() {
  for (int round = 0; round < reads_per_pass && is_reading(); ++round) {
    const Input::Received received = input_.receive(socket());
    if (received.size < 0 && (errno == EAGAIN || errno == EINTR)) {
      return round != 0;
    }
    if (received.size <= 0) {
      received.size == 0 ? owner_.input_ended() : owner_.stream_failed(errno);
      break;
    }
    owner_.bytes_received(received.size);
    parse();
    if (!received.filled) {
      break;
    }
  }
  return true;
}

void RecordStream::parse() {
  while (is_reading()) {
    const Input::Event event = input_.parse();
    if (event == Input::Event::need_more) {
      break;
    }
    if (event == Input::Event::record_started) {
      start_record();
    } else if (event == Input::Event::record_complete) {
      owner_.end_record();
    } else {
      owner_.peer_violated(Violation::record_too_long);
    }
  }
  update_watch();
}

void RecordStream::start_record() {
  const auto head = rpc::peek(input_.head());
  if (head && (head->type == rpc::MsgType::call || head->type == rpc::MsgType::reply)) {
    owner_.start_record(*head);
  } else {
    owner_.peer_violated(Violation::not_rpc);
  }
}

void RecordStream::pause_before_end() {
  paused_ = peer_closed_ = true;
  update_watch();
}

void RecordStream::resume() {
  if (std::exchange(paused_, false)) {
    parse();
  }
}

int RecordStream::write() {
  const ssize_t size = output_.write(socket());
  const int error = size < 0 ? errno : 0;
  if (size > 0) {
    owner_.bytes_written();
  }
  while (Record* record = output_.take_written()) {
    owner_.record_written(*record);
  }
  return error;
}

void RecordStream::update_watch() {
  if (is_open()) {
    // A flush that is due will find out whether the socket is full.
    const bool blocked = !output_.empty() && !flush_.is_linked();
    const uint32_t while_paused = peer_closed_ ? 0 : uint32_t{EPOLLRDHUP};
    watch_->want((paused_ ? while_paused : EPOLLIN) | (blocked ? uint32_t{EPOLLOUT} : 0));
    owner_.watch_updated();
  }
}

}  // namespace rdmarpc::xprt::tcp
