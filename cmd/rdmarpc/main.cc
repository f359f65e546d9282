#include "cmd/rdmarpc/commands.h"

int main(int argc, char** argv) {
  using namespace rdmarpc::cmd;
  const Command command{
      .name = "rdmarpc",
      .summary = "Call, measure and copy files over RDMA and TCP. See rdmarpc(1).",
      .subcommands = {ping_command(), bench_command(), ls_command(), get_command(), put_command()}};
  return run_command_line(command, argc, argv);
}
