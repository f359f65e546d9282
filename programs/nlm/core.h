// What the programs of a lock manager share. They own it, together with the LockManager.
#pragma once

#include "fs/exports/exports.h"
#include "fs/state/lock_state.h"
#include "programs/nlm/call_order.h"
#include "programs/nlm/outbox.h"
#include "programs/nlm/protocol.h"
#include "rdmarpc/program.h"
#include "svc/access_list.h"

namespace rdmarpc::nlm {

/// ClientId::protocol
inline constexpr std::string_view protocol_name = "nlm";

class Core {
 public:
  using PeerAccess = svc::AccessList::PeerAccess;

  Core(std::shared_ptr<const fs::ExportTable> table, uint16_t portmapper_port)
      : exports(std::move(table)),
        outbox(portmapper_port, [this](const Address& host) { return is_client(host); }) {}
  ~Core();

  /// It is null until set_state(), and then never changes.
  fs::LockState* state() const { return state_; }
  void set_state(std::shared_ptr<fs::LockState> state) {
    owned_state_ = std::move(state);
    state_ = owned_state_.get();
  }

  /// Takes the list of the server that has NFS. At first every host is refused.
  void set_access_list(svc::AccessList access);
  PeerAccess access_of(const Address& host) const;
  bool allows(const Address& host) const { return access_of(host) == PeerAccess::allowed; }
  /// Whether the host is allowed, and has a record or is admitted by an export. The access list
  /// alone does not tell, since it allows every host once an export has a name among its rules.
  bool is_client(const Address& host) const;

  const std::shared_ptr<const fs::ExportTable> exports;
  CallQueues queues;
  Outbox outbox;
  /// Whether locks can be offered is not known yet, so clients should ask again.
  std::atomic<bool> is_starting{true};
  /// This machine's own status monitor is running, and calls from 127.0.0.1.
  std::atomic<bool> has_host_monitor{false};

 private:
  mutable std::mutex access_mutex_;
  svc::AccessList access_;
  std::shared_ptr<fs::LockState> owned_state_;
  std::atomic<fs::LockState*> state_{nullptr};
};

/// Gives a host that is not allowed the answer that NFS gives it, and returns whether it did. The
/// server that has the portmapper lets such hosts in.
bool denies(const Core& core, Call& call);

Program make_nlm_program(const std::shared_ptr<Core>& core);
Program make_nsm_program(const std::shared_ptr<Core>& core);

}  // namespace rdmarpc::nlm
