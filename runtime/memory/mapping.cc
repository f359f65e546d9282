#include "runtime/memory/mapping.h"

#include <sys/mman.h>

#include "base/log.h"
#include "base/machine.h"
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

// Huge pages reduce the address translations that a device needs, which are one for each page. If
// MADV_HUGEPAGE fails or no huge page is free, the kernel gives ordinary pages.
std::byte* map_huge_pages(size_t size) {
  std::byte* const wide = map_pages(size + huge_page_size);
  const size_t head = -reinterpret_cast<uintptr_t>(wide) % huge_page_size;
  if (head != 0) {
    munmap(wide, head);
  }
  munmap(wide + head + size, huge_page_size - head);
  madvise(wide + head, size, MADV_HUGEPAGE);
  return wide + head;
}

}  // namespace

Mapping::Mapping(size_t size, MemoryDomain* domain, MemoryDomain::Use use)
    : pages_(
          domain != nullptr && size % huge_page_size == 0 ? map_huge_pages(size) : map_pages(size),
          Unmap{size}) {
  if (domain != nullptr) {
    if (!domain->survives_fork() && madvise(pages_.get(), size, MADV_DONTFORK) != 0) {
      const int error = errno;
      throw Error("cannot keep registered memory from child processes: " + errno_text(error),
                  error);
    }
    if (const std::optional<unsigned> node = domain->numa_node()) {
      prefer_node(bytes(), *node);
    }
    region_ = domain->register_memory(bytes(), use);
    key_ = region_->key();
  }
}

void Mapping::discard() const { madvise(pages_.get(), bytes().size(), MADV_DONTNEED); }

void Mapping::Unmap::operator()(std::byte* pages) const { munmap(pages, size); }

}  // namespace rdmarpc
