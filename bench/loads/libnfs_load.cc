// GETATTRs or READs of one file by libnfs, over TCP. A size of 0 means GETATTR.
#include <fcntl.h>
#include <nfsc/libnfs.h>
#include <poll.h>

#include <array>
#include <memory>
#include <random>

#include "bench/loads/load.h"

namespace rdmarpc::bench {
namespace {

struct Load {
  nfs_context* context;
  nfsfh* file;
  uint64_t file_size;
  size_t size;
  std::mt19937_64 random{};
  uint64_t calls = 0;
  bool failed = false;
};

/// One call after another.
struct Stream {
  void start() {
    busy = true;
    if (load->size == 0) {
      load->failed |= nfs_fstat64_async(load->context, load->file, ended, this) != 0;
    } else {
      offset = load->random() % (load->file_size / load->size) * load->size;
      load->failed |=
          nfs_pread_async(load->context, load->file, offset, load->size, ended, this) != 0;
    }
  }

  static void ended(int status, nfs_context* /*context*/, void* data, void* held) {
    Stream& self = *static_cast<Stream*>(held);
    Load& load = *self.load;
    self.busy = false;
    ++load.calls;
    load.failed |=
        status != static_cast<int>(load.size) ||
        (load.size == 0 ? static_cast<nfs_stat_64*>(data)->nfs_size != load.file_size
                        : !holds_offsets({static_cast<std::byte*>(data), load.size}, self.offset));
  }

  Load* load;
  uint64_t offset = 0;
  bool busy = false;
};

void measure(const Operands& operands) {
  const std::unique_ptr<nfs_context, decltype(&nfs_destroy_context)> owner(nfs_init_context(),
                                                                           nfs_destroy_context);
  nfs_context* const context = owner.get();
  const std::unique_ptr<nfs_url, decltype(&nfs_destroy_url)> url(
      nfs_parse_url_full(context, operands[0].c_str()), nfs_destroy_url);
  nfsfh* file = nullptr;
  nfs_stat_64 stat{};
  if (!url || nfs_mount(context, url->server, url->path) != 0 ||
      nfs_open(context, url->file, O_RDONLY, &file) != 0 ||
      nfs_fstat64(context, file, &stat) != 0) {
    throw std::runtime_error(nfs_get_error(context));
  }
  Load load{context, file, stat.nfs_size, std::stoul(operands[1])};
  require(load.size <= load.file_size && load.size <= nfs_get_readmax(context),
          "the size is over the file's, or over what one READ takes");
  std::vector<Stream> streams(std::stoul(operands[2]), {&load});

  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = seconds_from_now(operands[3]);
  for (bool busy = true; busy && !load.failed;) {
    busy = false;
    const bool more = Clock::now() < deadline;
    for (Stream& stream : streams) {
      if (more && !stream.busy) {
        stream.start();
      }
      busy |= stream.busy;
    }
    pollfd wanted{nfs_get_fd(context), static_cast<short>(nfs_which_events(context)), 0};
    load.failed |=
        busy && (poll(&wanted, 1, 30'000) != 1 || nfs_service(context, wanted.revents) != 0);
  }
  if (load.failed) {
    // Destroying the context would call back into the streams.
    std::fputs("a call failed, or its data was wrong\n", stderr);
    std::_Exit(1);
  }
  report(load.calls, load.size, start);
  nfs_close(context, file);
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"nfs://HOST/FILE", "SIZE", "DEPTH", "SECONDS"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::measure);
}
