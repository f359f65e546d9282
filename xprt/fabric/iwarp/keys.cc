#include "xprt/fabric/iwarp/keys.h"

#include <new>
#include <utility>

namespace rdmarpc::xprt::fabric::iwarp {

// A client exposes memory for every bulk call, so RemoteRegions live in blocks that the table
// recycles.
class Keys::ExposedRegion final : public RemoteRegion {
 public:
  ExposedRegion(Keys& keys, uint32_t stag) : keys_(keys), stag_(stag) {}
  ~ExposedRegion() override { keys_.slot(stag_) = {}; }

  uint32_t rkey() const override { return stag_; }
  uint64_t offset() const override { return 0; }

  void operator delete(ExposedRegion* lease, std::destroying_delete_t) {
    Keys& keys = lease->keys_;
    lease->~ExposedRegion();
    keys.spare_blocks_.push_back(lease);
  }

 private:
  Keys& keys_;
  uint32_t stag_;
};

uint32_t Keys::fresh() {
  while (next_ == 0 || slot(next_).stag != 0) {
    next_ += stride;
  }
  return std::exchange(next_, next_ + stride);
}

std::unique_ptr<RemoteRegion> Keys::expose(Bytes memory, RemoteRegion::Access access) {
  if (spare_blocks_.empty()) {
    spare_blocks_.push_back(
        blocks_.emplace_back(std::make_unique<std::byte[]>(sizeof(ExposedRegion))).get());
    if (blocks_.size() * 2 > slots_.size()) {
      grow();
    }
  }
  const uint32_t stag = fresh();
  slot(stag) = {stag, access, false, {const_cast<std::byte*>(memory.data()), memory.size()}};
  void* const block = spare_blocks_.back();
  spare_blocks_.pop_back();
  return std::unique_ptr<RemoteRegion>(::new (block) ExposedRegion(*this, stag));
}

Keys::Exposure* Keys::find(uint32_t stag) {
  Exposure& exposure = slot(stag);
  return stag != 0 && exposure.stag == stag ? &exposure : nullptr;
}

// STags in different slots differ in their low bits, so they cannot collide in a larger table.
void Keys::grow() {
  const std::vector<Exposure> old = std::exchange(slots_, std::vector<Exposure>(slots_.size() * 2));
  for (const Exposure& exposure : old) {
    if (exposure.stag != 0) {
      slot(exposure.stag) = exposure;
    }
  }
}

}  // namespace rdmarpc::xprt::fabric::iwarp
