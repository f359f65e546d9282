#pragma once

#include <string>

#include "base/fork.h"
#include "rdmarpc/call.h"
#include "tirpc/options.h"

namespace rdmarpc::tirpc {

class Inbox;

/// An Xprt has what libtirpc needs of any SVCXPRT. It points into itself, so it cannot move.
class Xprt : public SVCXPRT {
 public:
  Xprt(const Xprt&) = delete;
  Xprt& operator=(const Xprt&) = delete;

 protected:
  using Operations = std::remove_pointer_t<decltype(SVCXPRT::xp_ops)>;

  explicit Xprt(Operations& operations);
  ~Xprt() = default;

  void set_local(std::string_view scheme, const Address& address);

 private:
  SVCXPRT_EXT extension_{};
  Address local_;
  std::string netid_;
};

/// A dispatch function gets a CallerXprt as its SVCXPRT. As on TCP it stands for one connection,
/// holds one call at a time, and svc_destroy() ends that connection. It is used on one thread.
class CallerXprt final : public Xprt {
 public:
  CallerXprt() : Xprt(operations) {}

  /// Holds `call` until it is answered, or until end() or abort(). `inbox` is where it came from,
  /// if any.
  void begin(Call call, const Bindings& bindings, Inbox* inbox = nullptr);
  /// The dispatch function has returned. If it left the call unanswered, nothing is sent on a
  /// stream. RDMA and sessions need a reply to every call, and get SYSTEM_ERR.
  void end();
  /// The dispatch function has thrown, or its thread is ending. An unanswered call gets SYSTEM_ERR.
  void abort();

  /// Drops a call unanswered. Its connection closes once the replies made so far have gone out.
  static void drop(Call& call, const char* reason);
  /// Drops the call if its connection has had svc_destroy(). On TCP it would never be read.
  static bool drop_if_destroyed(Call& call);

  /// Returns the credential, with its body copied to `space`, which has MAX_AUTH_BYTES.
  opaque_auth credential(char* space) const;

 private:
  static CallerXprt& of(SVCXPRT* xprt) { return *static_cast<CallerXprt*>(xprt); }
  static bool_t receive(SVCXPRT* xprt, rpc_msg* message);
  static bool_t get_arguments(SVCXPRT* xprt, xdrproc_t routine, void* object);
  static bool_t reply(SVCXPRT* xprt, rpc_msg* message);
  static void destroy(SVCXPRT* xprt);
  bool answer(const rpc_msg& message);
  bool send_results(xdrproc_t routine, void* object);

  static Operations operations;

  const CreatingProcess creator_;
  Call call_;
  Inbox* inbox_ = nullptr;
  bool received_ = true;
  size_t bulk_result_ = 0;
  std::optional<Peer> peer_;
};

}  // namespace rdmarpc::tirpc
