#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/fd.h"
#include "base/log.h"
#include "rdmarpc/error.h"
#include "tests/soak/folder.h"

namespace rdmarpc::soak {
namespace {

class MountedFolder final : public Folder {
 public:
  MountedFolder(const std::string& path, Ledger& ledger)
      : path_(path + "/"), ledger_(ledger), cached_(open_data(0)), direct_(open_data(O_DIRECT)) {}

  void write(uint64_t offset, Bytes data, uint64_t choice) override {
    const int fd = (choice % 2 == 0 ? cached_ : direct_).get();
    while (!data.empty()) {
      const size_t done = insist("write", [&] {
        const ssize_t count = ::pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset));
        // Each descriptor is told of a failed writeback once, however long ago that was.
        return count < 0 || ::fsync(cached_.get()) < 0 || ::fsync(direct_.get()) < 0 ? -1 : count;
      });
      offset += done;
      data = data.subspan(done);
    }
  }

  size_t read(uint64_t offset, std::span<std::byte> into) override {
    return insist("read", [&] {
      return ::pread(direct_.get(), into.data(), into.size(), static_cast<off_t>(offset));
    });
  }

  void resize(uint64_t size) override {
    insist("truncate", [&] { return ::ftruncate(cached_.get(), static_cast<off_t>(size)); });
  }

  void create(const std::string& name) override {
    insist("create", [&] { return ::mknod((path_ + name).c_str(), S_IFREG | 0644, 0); });
  }

  // The kernel does not tell when it has sent one of these twice. The listing shows the outcome.
  void rename(const std::string& from, const std::string& to) override {
    insist("rename", [&] {
      return ::rename((path_ + from).c_str(), (path_ + to).c_str()) == 0 || errno == ENOENT ? 0
                                                                                            : -1;
    });
  }

  void remove(const std::string& name) override {
    insist("remove",
           [&] { return ::unlink((path_ + name).c_str()) == 0 || errno == ENOENT ? 0 : -1; });
  }

  std::set<std::string> list() override {
    std::set<std::string> names{".", ".."};
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

 private:
  template <class SystemCall>
  size_t insist(std::string_view action, SystemCall system_call) {
    while (true) {
      if (const auto result = system_call(); result >= 0) {
        return static_cast<size_t>(result);
      }
      if (const int error = errno; error != ENOSPC) {
        throw Error(fmt::format("{}: {}", action, errno_text(error)));
      }
      ++ledger_.no_space;
      back_off();
    }
  }

  Fd open_data(int flags) {
    return Fd(static_cast<int>(
        insist("open", [&] { return ::open((path_ + "data").c_str(), O_RDWR | flags); })));
  }

  std::string path_;
  Ledger& ledger_;
  Fd cached_;
  Fd direct_;
};

}  // namespace

std::unique_ptr<Folder> mounted_folder(const std::string& path, Ledger& ledger) {
  return std::make_unique<MountedFolder>(path, ledger);
}

}  // namespace rdmarpc::soak
