#include "cmd/rdmarpc/commands.h"
#include "cmd/rdmarpc/doctor/doctor.h"

int main(int argc, char** argv) {
  using namespace rdmarpc::cmd;
  const Command command{
      .name = "rdmarpc",
      .summary = "Call, measure and copy files over RDMA and TCP. See rdmarpc(1).",
      .subcommands = {ping_command(), bench_command(), ls_command(), get_command(), put_command(),
                      mkdir_command(), rm_command(), doctor_command({argv + 1, argv + argc})}};
  return run_command_line(command, argc, argv);
}
