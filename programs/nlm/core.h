// What the programs of a lock manager share. They own it, together with the LockManager.
#pragma once

#include "fs/exports/exports.h"
#include "fs/state/lock_table.h"
#include "programs/nlm/outbox.h"
#include "programs/nlm/protocol.h"
#include "rdmarpc/program.h"

namespace rdmarpc::nlm {

/// ClientId::protocol
inline constexpr std::string_view protocol_name = "nlm";

struct State {
  State(const std::string& state_directory, std::chrono::milliseconds grace_period)
      : clients(state_directory, grace_period),
        locks(clients, fs::LockLimits::for_this_process()) {}

  fs::Clients clients;
  fs::LockTable locks;
};

class Core {
 public:
  Core(std::shared_ptr<const fs::ExportTable> table, uint16_t portmapper_port)
      : exports(std::move(table)), outbox(portmapper_port) {}
  /// The outbox's thread uses the state, and the state's uses the outbox.
  ~Core() { outbox.stop(); }

  /// It is null until set_state(), and then never changes.
  State* state() const { return state_; }
  void set_state(std::unique_ptr<State> state) {
    owned_state_ = std::move(state);
    state_ = owned_state_.get();
  }

  const std::shared_ptr<const fs::ExportTable> exports;
  Outbox outbox;
  /// Whether locks can be offered is not known yet, so clients should ask again.
  std::atomic<bool> is_starting{true};

 private:
  std::unique_ptr<State> owned_state_;
  std::atomic<State*> state_{nullptr};
};

Program make_nlm_program(const std::shared_ptr<Core>& core);
Program make_nsm_program(const std::shared_ptr<Core>& core);

}  // namespace rdmarpc::nlm
