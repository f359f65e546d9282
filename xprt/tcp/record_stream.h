// A RecordStream moves record-marked RPC messages over a socket on a loop. It reads, parses, pauses
// and writes, and keeps the socket's events in step with that. Its Owner decides where each record
// goes and what a failure means.
//
// The stream owns the socket, from adopt() until close(). The Owner owns the stream, each Record
// that is queued for output, and the memory that input is placed in. The Owner may pause, stop or
// close the stream from within any of its functions, but must not destroy it there.
#pragma once

#include <optional>

#include "base/fd.h"
#include "runtime/loop.h"
#include "xprt/tcp/input.h"
#include "xprt/tcp/output.h"

namespace rdmarpc::xprt::tcp {

class RecordStream {
 public:
  enum class Violation { not_rpc, record_too_long };

  /// This says what happens if the peer shuts its direction down while the stream is paused.
  enum class WhenPeerCloses {
    /// The Owner gets stream_failed() at once.
    fail,
    /// The rest of the input is read after resume(). A client may close right after one-way calls.
    keep_input,
  };

  class Owner {
   public:
    /// A call or a reply has begun. The Owner places it in input(), discards it, or pauses. After
    /// a pause the same record starts again, unless it has been placed meanwhile.
    virtual void start_record(const rpc::MessageHead& head) = 0;
    /// The record in input() is complete. The Owner calls Input::next_record().
    virtual void end_record() = 0;
    /// The peer has closed in order, and all that it sent has been read.
    virtual void input_ended() = 0;
    /// The Owner must stop the stream. `error` is an errno, or 0 if the peer merely hung up.
    virtual void stream_failed(int error) = 0;
    /// The Owner must stop the stream, since its record boundaries cannot be trusted.
    virtual void peer_violated(Violation violation) = 0;

    /// This follows await_connect(). `error` is 0 or an errno.
    virtual void connect_ended(int /*error*/) {}
    /// `size` bytes have been received, and are about to be parsed.
    virtual void bytes_received(size_t /*size*/) {}
    virtual void bytes_written() {}
    /// The record and its pieces are the Owner's again.
    virtual void record_written(Record& /*record*/) {}
    /// update_watch() has run. The stream may have paused or resumed, or its input or output may
    /// have advanced.
    virtual void watch_updated() {}

   protected:
    ~Owner() = default;
  };

  /// `flush` is scheduled when a full socket has room again. It must call write(), and then
  /// update_watch().
  RecordStream(Owner& owner, Loop& loop, Deferred& flush, size_t max_record,
               WhenPeerCloses when_peer_closes);

  /// `socket` is non-blocking. The loop is not used before start().
  void adopt(Fd socket) { socket_ = std::move(socket); }
  /// This starts to read. It throws Error.
  void start();
  /// This follows start() if the socket is still connecting, and puts reading off until it has
  /// connected.
  void await_connect();
  /// This ends all reading and parsing for good, but keeps the socket open.
  void stop() { stopped_ = true; }
  void close();

  int socket() const { return socket_.get(); }
  Input& input() { return input_; }
  Output& output() { return output_; }
  const Output& output() const { return output_; }

  bool is_reading() const { return is_open() && !paused_; }
  /// This reads and parses a few buffers of input. It returns false if the socket had none.
  bool read();

  bool is_paused() const { return paused_; }
  void pause() { paused_ = true; }
  /// This pauses a stream whose peer has sent all that it will. After resume(), reading finds the
  /// end of the input again.
  void pause_before_end();
  bool has_peer_closed() const { return peer_closed_; }
  /// This goes on with the input that was read before the pause, if there is a pause.
  void resume();

  /// This writes what the socket takes of output(). It returns 0 or an errno.
  int write();
  void update_watch();

 private:
  bool is_open() const { return watch_ && !stopped_; }
  bool on_events(uint32_t events);
  void parse();
  void start_record();

  Owner& owner_;
  Loop& loop_;
  Deferred& flush_;
  const WhenPeerCloses when_peer_closes_;
  Fd socket_;
  std::optional<Watch> watch_;
  Input input_;
  Output output_;
  bool connecting_ = false;
  bool stopped_ = false;
  bool paused_ = false;
  bool peer_closed_ = false;
};

}  // namespace rdmarpc::xprt::tcp
