// What all calls of version 4 share. The program's handler and the nfs::Version4 own it together.
#pragma once

#include "base/descriptors.h"
#include "fs/activity/activity.h"
#include "programs/nfs4/server/operation_counts.h"
#include "programs/nfs4/server/owners.h"
#include "programs/nfs4/server/pseudo_tree.h"
#include "programs/nfs4/state/client_table.h"
#include "programs/nfs4/state/records.h"
#include "rdmarpc/program.h"

namespace rdmarpc::nfs4 {

/// The parts that need the state directory.
struct DurableState {
  /// Throws Error.
  explicit DurableState(std::shared_ptr<fs::LockState> opened)
      : state(std::move(opened)), server_id(state->clients.server_id()), records(*state) {}

  const std::shared_ptr<fs::LockState> state;
  const std::string server_id;
  const Records records;
};

class Core {
 public:
  struct Settings {
    std::shared_ptr<const fs::ExportTable> exports;
    std::shared_ptr<fs::Activity> activity;
    /// The most data in a READ or a WRITE.
    uint32_t transfer_size = 0;
    std::chrono::seconds lease{};
    std::string id_domain{};
    bool named_owners = false;
    ClientLimits limits{};
  };

  explicit Core(Settings given);

  const fs::ExportTable& exports() const { return *settings.exports; }
  /// Returns null until the records are open and after close(), and the same object in between.
  const DurableState* durable() const { return durable_; }
  void set_durable(std::unique_ptr<DurableState> opened);
  /// From now on durable() is null. Calls that already have the pointer may go on using it.
  void close() { durable_ = nullptr; }

  std::shared_ptr<const PseudoTree> pseudo_tree();

  /// Has the Keeper check soon.
  void wake_keeper();
  /// Waits until wake_keeper() has been called, or for `longest`.
  void await_work(Clock::duration longest);

  const Settings settings;
  ClientTable clients;
  Owners owners;
  OperationCounts counts;
  /// An admitted host has sent EXCHANGE_ID since the server started.
  std::atomic<bool> has_seen_client{false};
  /// Each lock owner and each delegation holds a copy of the matching pointer, so use_count()
  /// counts them.
  const std::shared_ptr<void> lock_owner_charge = std::make_shared<char>();
  const std::shared_ptr<void> delegation_charge = std::make_shared<char>();

 private:
  /// This reserves descriptors for open files, so that connections cannot use them up.
  const DescriptorReserve descriptors_;
  std::unique_ptr<DurableState> owned_durable_;
  std::atomic<const DurableState*> durable_{nullptr};

  std::shared_mutex tree_mutex_;
  std::shared_ptr<const PseudoTree> tree_;

  std::mutex work_mutex_;
  std::condition_variable work_;
  bool has_work_ = false;
};

Program make_program(const std::shared_ptr<Core>& core);

}  // namespace rdmarpc::nfs4
