#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "rdmarpc/call.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc {

namespace svc {
class ProgramTable;
}

/// A procedure as the dispatcher sees it.
struct RawProcedure {
  /// Runs on many threads at once. One that throws costs its call a SYSTEM_ERR.
  std::function<void(Call)> handler;
  std::string name{};
  /// The largest results, Bulk data included.
  size_t max_results = xdr::unbounded;
  bool idempotent = true;
  /// Run on a worker thread. Otherwise the handler runs on a shard and must not block.
  bool blocking = false;
  /// Pass every credential on unchecked. Otherwise only sound AUTH_NONE and AUTH_SYS get through.
  bool any_credential = false;
  /// Count as non-idempotent for a Session's calls, which spares other clients the reply cache.
  bool once_in_sessions = false;
};

enum class Runs { on_shard, on_worker };

enum class SessionEvent { up, down };

/// One version of an RPC program. Procedure 0 answers by itself unless it is replaced.
class Program {
 public:
  Program(std::string name, uint32_t number, uint32_t version);

  /// Adds a typed handler, in one of three forms:
  ///
  ///   R handler(const A&)
  ///   R handler(Call&, const A&)     may also answer the Call itself, and then R is ignored
  ///   void handler(Call, A)          answers with Call::reply(R), now or later
  ///
  /// Throws InvalidArgument if the procedure belongs to another program or version.
  template <class A, class R, class Handler>
  Program& add(const Procedure<A, R>& procedure, Handler handler, Runs runs = Runs::on_shard) {
    check_owner(procedure.program, procedure.version);
    auto typed = [handler = std::move(handler)](Call call) {
      A arguments{};
      if (!call.decode(arguments)) {
        call.fail(AcceptStat::garbage_args);
      } else if constexpr (std::is_invocable_v<const Handler&, const A&>) {
        call.reply<R>(handler(arguments));
      } else if constexpr (std::is_invocable_v<const Handler&, Call&, const A&>) {
        const R results = handler(call, arguments);
        if (call) {
          call.reply(results);
        }
      } else {
        handler(std::move(call), std::move(arguments));
      }
    };
    const xdr::Extent bound = procedure.max_results;
    return add(procedure.number, {.handler = std::move(typed),
                                  .name = std::string(procedure.name),
                                  .max_results = detail::saturating_sum(bound.stream, bound.bulk),
                                  .idempotent = procedure.idempotent,
                                  .blocking = runs == Runs::on_worker});
  }

  Program& add(uint32_t number, RawProcedure procedure);
  /// Takes the procedures that were not added, 0 included, in place of PROC_UNAVAIL.
  Program& otherwise(RawProcedure procedure);

  /// A client's Session has come, before its first call, or has gone, after its last. `handler`
  /// runs on a shard or in Server::stop(), and must not block.
  Program& on_session(std::function<void(const PeerSession&, SessionEvent)> handler);

  const std::string& name() const { return name_; }
  uint32_t number() const { return number_; }
  uint32_t version() const { return version_; }

 private:
  friend svc::ProgramTable;

  void check_owner(uint32_t program, uint32_t version) const;

  std::string name_;
  uint32_t number_;
  uint32_t version_;
  std::map<uint32_t, RawProcedure> procedures_;
  std::optional<RawProcedure> otherwise_;
  std::function<void(const PeerSession&, SessionEvent)> on_session_;
};

}  // namespace rdmarpc
