// usage: tarfs ARCHIVE NETWORK URL... It exports the archive as /tar, until a signal.
#include <fcntl.h>
#include <rdmarpc/fs/backend.h>
#include <rdmarpc/nfs.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "archive.h"

namespace {

using fs::Errc;
using fs::Result;
using rdmarpc::Task;

class TarBackend final : public fs::Backend {
 public:
  explicit TarBackend(const std::string& path)
      : members_(path), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
    struct stat status{};
    if (!file_ || fstat(fileno(file_.get()), &status) != 0) {
      throw rdmarpc::Error("cannot open " + path, errno);
    }
    // Handles are bound to the root's id, so they last for as long as the archive is unchanged.
    rdmarpc::xdr::Encoder(root_.tag)(int64_t{status.st_ctim.tv_sec},
                                     int64_t{status.st_ctim.tv_nsec});
  }

  fs::FileId root() const override { return root_; }

  Task<Result<fs::Attributes>> get_attributes(fs::Context& /*context*/,
                                              const fs::FileId& file) override {
    co_return members_.at(file.inode).attributes;
  }

  Task<Result<fs::Found>> lookup(fs::Context& context, fs::FileRef& directory,
                                 const std::string& name) override {
    const Member& member = open(directory);
    if (const Errc status = check_directory(context, member, fs::Permission::execute);
        failed(status)) {
      co_return status;
    }
    if (name == "." || name == "..") {
      co_return describe(name == "." ? directory.id.inode : member.parent);
    }
    if (!member.children.contains(name)) {
      co_return Errc::not_found;
    }
    co_return describe(member.children.at(name));
  }

  Task<Errc> list(fs::Context& context, fs::FileRef& directory,
                  const fs::Listing& listing) override {
    const Member& member = open(directory);
    const Errc status = check_directory(context, member, fs::Permission::read);
    // The archive never changes, so an entry's position can be its cookie.
    uint64_t cookie = 0;
    const auto add = [&](std::string_view name, uint64_t inode) {
      ++cookie;
      return cookie <= listing.cookie || listing.add({name, inode, cookie});
    };
    bool has_room = !failed(status) && add(".", directory.id.inode) && add("..", member.parent);
    for (auto next = member.children.begin(); has_room && next != member.children.end(); ++next) {
      has_room = add(next->first, next->second);
    }
    co_return status;
  }

  Task<Result<fs::ReadData>> read(fs::Context& context, fs::FileRef& file, uint64_t offset,
                                  uint32_t count) override {
    const Member& member = open(file);
    if (member.attributes.type != fs::FileType::regular) {
      co_return Errc::invalid;
    }
    if (!may_read(context.caller(), member.attributes)) {
      co_return Errc::access_denied;
    }
    co_await context.allow_blocking();  // Only this operation waits for a disk.
    offset = std::min(offset, member.attributes.size);
    const uint64_t left = member.attributes.size - offset;
    const std::span<std::byte> buffer = context.buffer(std::min<uint64_t>(count, left));
    const auto position = static_cast<off_t>(member.data_offset + offset);
    if (pread(fileno(file_.get()), buffer.data(), buffer.size(), position) != std::ssize(buffer)) {
      co_return Errc::io;
    }
    co_return fs::ReadData{buffer, buffer.size() == left};
  }

  Task<Result<std::string>> read_link(fs::Context& /*context*/, fs::FileRef& file) override {
    const Member& member = open(file);
    if (member.attributes.type != fs::FileType::symlink) {
      co_return Errc::invalid;
    }
    co_return member.link_target;
  }

 private:
  const Member& open(fs::FileRef& file) const {
    const Member& member = members_.at(file.id.inode);
    file.attributes = member.attributes;
    return member;
  }

  fs::Found describe(uint64_t inode) const {
    return {inode == root_.inode ? root_ : fs::FileId{inode}, members_.at(inode).attributes};
  }

  static Errc check_directory(const fs::Context& context, const Member& member, unsigned needed) {
    if (member.attributes.type != fs::FileType::directory) {
      return Errc::not_directory;
    }
    return permits(context.caller(), member.attributes, needed) ? Errc::ok : Errc::access_denied;
  }

  const Archive members_;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  fs::FileId root_{.inode = 1, .tag_size = 16};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::fputs("usage: tarfs ARCHIVE NETWORK URL...\n", stderr);
    return 2;
  }
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, nullptr);

  const char* const state = std::getenv("TARFS_STATE");
  rdmarpc::nfs::Service nfs({.state_directory = state != nullptr ? state : ""});
  const auto backend = std::make_shared<TarBackend>(argv[1]);
  auto apply =
      nfs.prepare_exports({{.path = "/tar", .read_only = true, .custom_backend = backend}});
  apply();
  rdmarpc::Server server({.allow = {rdmarpc::Network::parse(argv[2])}});
  nfs.add_to(server);
  rdmarpc::Url url;
  for (const char* wanted : std::span(argv + 3, argv + argc)) {
    url = server.listen(wanted);
  }
  std::printf("listening on port %u\n", url.port.value_or(0));
  std::fflush(stdout);

  int signal = 0;
  sigwait(&stop, &signal);
} catch (const std::exception& error) {
  std::fprintf(stderr, "tarfs: %s\n", error.what());
  return 1;
}
