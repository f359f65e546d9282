// A client of NFS version 4 that takes state and then falls silent.
//
//   nfs4_holder URL DIRECTORY FILE NAME
//
// It opens FILE to write and to deny reading, and locks its bytes 5 to 14. It opens the file "read"
// to read, which may give it a delegation. Then it makes one LOOKUP fail, prints the owner of FILE,
// and waits to be killed.
#include <unistd.h>

#include <iostream>

#include "tests/programs/nfs4/client.h"

int main(int argc, char** argv) try {
  using namespace rdmarpc::nfs4;
  if (argc != 5) {
    return 2;
  }
  test::Nfs4 client(
      {.owner = argv[4], .on_callback = [](const CallbackArguments&) { return Stat::ok; }});
  client.connect(argv[1]).start();
  const test::Handle directory = client.find(argv[2]);
  const test::Opened written =
      client.open(directory, test::opening(argv[3], share_write, share_read));
  client.lock(written.file, test::locking(written.stateid, LockType::write, 5, 10));
  client.open(client.find(directory, "read"), test::opening("", share_read));
  client.status(test::at(directory).add(op::lookup, ".."));
  std::cout << "owner " << client.get<std::string>(written.file, Attribute::owner) << '\n'
            << std::flush;
  return ::pause();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
