// The program of version 4 on a RAM disk, without an nfs::Version4. A test can thus give it small
// limits, or another transport. No Keeper runs, so no client ever ends.
#pragma once

#include "fs/exports/export_manager.h"
#include "programs/nfs4/server/core.h"
#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {

struct BareServer : nfs3::test::Scratch {
  explicit BareServer(const ClientLimits& limits = {})
      : core(std::make_shared<Core>(
            Core::Settings{.exports = manager->table(),
                           .activity = std::make_shared<fs::Activity>(manager->table()),
                           .transfer_size = 1 << 20,
                           .lease = 1h,
                           .limits = limits})) {
    apply_export();
    core->set_durable(std::make_unique<DurableState>(std::make_shared<fs::LockState>(state, 1h)));
    real_server.add(make_program(core));
  }

  void apply_export() { manager->prepare({ram}, {})(); }

  fs::ExportOptions ram{.path = ram_disk,
                        .squash = nfs3::test::own_squash(),
                        .secure = false,
                        .backend = fs::BackendKind::memory,
                        .size = 1 << 20};
  const std::shared_ptr<fs::ExportManager> manager =
      std::make_shared<fs::ExportManager>(fs::ExportManager::Options{state, 0, 1024});
  const std::shared_ptr<Core> core;
  Server real_server{{.shards = 1, .workers = 1}};
  const std::string url = real_server.listen("tcp://127.0.0.1:0").to_string();
};

}  // namespace rdmarpc::nfs4::test
