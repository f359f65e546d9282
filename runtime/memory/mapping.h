#pragma once

#include <memory>
#include <span>

#include "runtime/memory/domain.h"

namespace rdmarpc {

inline constexpr size_t page_size = 4096;
inline constexpr size_t huge_page_size = size_t{2} << 20;

constexpr size_t whole_pages(size_t size) { return (size + page_size - 1) / page_size * page_size; }

/// Fresh zeroed pages, registered if there is a domain. Making and destroying one may block.
/// A registered mapping whose size is a multiple of huge_page_size asks for huge pages.
class Mapping {
 public:
  /// Throws Error.
  Mapping(size_t size, MemoryDomain* domain, MemoryDomain::Use use);

  std::span<std::byte> bytes() const { return {pages_.get(), pages_.get_deleter().size}; }
  uint32_t key() const { return key_; }
  /// Returns the pages to the system, and makes them read as zeros. They must not be registered.
  void discard() const;
  /// Gives up the registration, for memory that must outlive its device.
  std::unique_ptr<Region> take_region() { return std::move(region_); }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* pages) const;
  };

  std::unique_ptr<std::byte, Unmap> pages_;
  std::unique_ptr<Region> region_;
  uint32_t key_ = 0;
};

}  // namespace rdmarpc
