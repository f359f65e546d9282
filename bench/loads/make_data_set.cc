// Makes the files of data_set.h in a new folder. It needs root, to give them to their owners.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/fd.h"
#include "bench/loads/data_set.h"
#include "bench/loads/load.h"

namespace rdmarpc::bench {
namespace {

void make_folder(const std::filesystem::path& path, uint32_t owner) {
  require(::mkdir(path.c_str(), 0755) == 0 && ::chown(path.c_str(), owner, owner) == 0,
          "cannot make a folder");
}

void make_file(const std::filesystem::path& path, uint32_t owner, uint64_t first, uint64_t size) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  require(file && ::fchown(file.get(), owner, owner) == 0, "cannot make a file");
  const uint64_t piece = std::min<uint64_t>(size, 1 << 20);
  std::vector<uint64_t> words(piece / sizeof(uint64_t));
  for (uint64_t done = 0; done < size; done += piece) {
    fill_with_offsets(words, first + done);
    require(::write(file.get(), words.data(), piece) == static_cast<ssize_t>(piece),
            "cannot write a file; is the disk full?");
  }
}

void make(const Operands& operands) {
  const std::filesystem::path root = operands[0];
  ::umask(022);
  make_folder(root, first_uid);
  for (uint64_t file = 0; file < std::stoul(operands[1]); ++file) {
    if (file % files_in_a_folder == 0) {
      make_folder(root / read_folder(file), first_uid);
    }
    make_file(root / read_folder(file) / file_name(file), first_uid, file * small_size, small_size);
  }
  for (uint32_t user = 0; user < most_users; ++user) {
    make_folder(root / write_folder(user), first_uid + user);
    for (uint64_t file = 0; file < files_of_a_user; ++file) {
      make_file(root / write_folder(user) / file_name(file), first_uid + user, 0, small_size);
    }
  }
  make_file(root / large_name, first_uid, 0, std::stoul(operands[2]) << 20);
  const Fd folder(::open(root.c_str(), O_RDONLY | O_CLOEXEC));
  require(::syncfs(folder.get()) == 0, "cannot flush the files");
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"FOLDER", "SMALL_FILES", "LARGE_MIB"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::make);
}
