// The back ends that can be written to. A new one joins `Backends`.
#pragma once

#include <tuple>

#include "fs/memory/memory_backend.h"
#include "fs/posix/posix_backend.h"
#include "tests/fs/driver.h"

namespace rdmarpc::fs::test {

struct OnPosix : nfs3::test::Scratch, Driver {
  OnPosix() {
    backend = std::make_unique<posix::PosixBackend>(
        ExportOptions{exported}, posix::FileStat{},
        std::make_shared<posix::Resources>(posix::ResourceLimits{}));
  }
};

struct OnMemory : Driver {
  OnMemory() { backend = std::make_unique<memory::MemoryBackend>(16 << 20, user); }
};

using Backends = std::tuple<OnPosix, OnMemory>;

}  // namespace rdmarpc::fs::test
