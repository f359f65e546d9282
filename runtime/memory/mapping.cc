#include "runtime/memory/mapping.h"

#include <sys/mman.h>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc {
namespace {

std::byte* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    const int error = errno;
    throw Error(fmt::format("cannot allocate {}: {}; lower the pool budget or allow more memory",
                            size_text(size), errno_text(error)));
  }
  return static_cast<std::byte*>(pages);
}

}  // namespace

Mapping::Mapping(size_t size, MemoryDomain* domain, MemoryDomain::Use use)
    : pages_(map_pages(size), Unmap{size}) {
  if (domain != nullptr) {
    if (!domain->survives_fork() && madvise(pages_.get(), size, MADV_DONTFORK) != 0) {
      const int error = errno;
      throw Error("cannot keep registered memory from child processes: " + errno_text(error),
                  error);
    }
    region_ = domain->register_memory(bytes(), use);
    key_ = region_->key();
  }
}

void Mapping::discard() const { madvise(pages_.get(), bytes().size(), MADV_DONTNEED); }

void Mapping::Unmap::operator()(std::byte* pages) const { munmap(pages, size); }

}  // namespace rdmarpc
