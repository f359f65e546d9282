#pragma once

#include <boost/test/unit_test.hpp>
#include <optional>

#include "tests/programs/nfs3/support.h"

namespace rdmarpc::nfs3::test {

/// A daemon on a scratch directory, and a client that has mounted it over RDMA.
struct Served : Scratch {
  /// Kills the daemon if there is one, and starts another.
  void serve() { serve(daemon_mode == Mode::user ? "all_squash" : "no_root_squash"); }

  void serve(const std::string& options, const std::vector<std::string>& flags = {}) {
    serve_all({{exported, options}}, flags);
    root = nfs->mount(exported);
  }

  void serve_all(const std::vector<Daemon::Export>& exports,
                 const std::vector<std::string>& flags = {}) {
    nfs.reset();
    daemon.emplace(state, exports, flags, daemon_mode);
    nfs.emplace(daemon->rdma_url());
  }

  /// Makes what Nfs::try_changes() needs.
  void populate(const fs::path& directory, mode_t file_mode = 0666) {
    write_file(directory / "file", "content", file_mode);
    make_directory(directory / "empty");
  }

  Mode daemon_mode = mode();
  std::optional<Daemon> daemon;
  std::optional<Nfs> nfs;
  Handle root;
};

inline auto only_if(bool (*condition)(), const char* otherwise) {
  return boost::unit_test::precondition([=](boost::unit_test::test_unit_id) {
    boost::test_tools::assertion_result result(condition());
    result.message() << otherwise;
    return result;
  });
}

inline auto needs_root() {
  return only_if([] { return ::geteuid() == 0; }, "it needs root");
}

inline auto needs_mounts() { return only_if(can_mount, "it needs the right to mount"); }

}  // namespace rdmarpc::nfs3::test
