#include "programs/nfs3/server/shortcuts.h"

#include <sys/uio.h>

#include <thread>

#include "programs/nfs3/server/node.h"

namespace rdmarpc::nfs3 {

Shortcuts::Key::Key(const Call& call, const Handle& handle) : peer(call.peer().id()), file(handle) {
  if (const AuthSys* ids = call.auth_sys()) {
    has_ids = true;
    uid = ids->uid;
    gid = ids->gid;
    group_count = ids->gid_count;
    std::ranges::copy(ids->groups(), groups.begin());
  }
}

// A handle ends in a keyed hash.
size_t Shortcuts::Key::slot() const {
  uint64_t tail = 0;
  if (file.size >= sizeof tail) {
    std::memcpy(&tail, &file.data[file.size - sizeof tail], sizeof tail);
  }
  return (tail + peer + uint64_t{uid} * 61) % slot_count;
}

Shortcuts::Version::Version(const FileStat& stat)
    : ctime(nanoseconds(stat.stx_ctime)),
      mode(stat.stx_mode),
      uid(stat.stx_uid),
      gid(stat.stx_gid),
      links(stat.stx_nlink) {}

void Shortcuts::Slot::close() {
  for (State seen = State::open;
       !state.compare_exchange_strong(seen, State::closed) && seen == State::in_use;
       seen = State::open) {
    std::this_thread::yield();
  }
}

Shortcuts::Anchor::~Anchor() {
  if (owner_) {
    const std::lock_guard lock(owner_->mutex_);
    for (const size_t index : slots_) {
      owner_->slots_[index].close();
      owner_->slots_[index].anchor = nullptr;
    }
  }
}

void Shortcuts::grant(const Call& call, const Handle& handle, const FileStat& stat,
                      const Permit& permit, Anchor& anchor) {
  const Key key(call, handle);
  const size_t index = key.slot();
  Slot& slot = slots_[index];
  const std::lock_guard lock(mutex_);
  slot.close();
  if (slot.anchor != &anchor) {
    anchor.owner_ = shared_from_this();
    anchor.slots_.push_back(index);
    if (Anchor* const former = std::exchange(slot.anchor, &anchor)) {
      std::erase(former->slots_, index);
    }
  }
  slot.key = key;
  slot.version = Version(stat);
  slot.permit = permit;
  slot.state = Slot::State::open;
}

// `use` gets the permit and the file's attributes, and must neither block nor throw.
template <class Use>
bool Shortcuts::with_permit(const Call& call, const Handle& handle,
                            Clock::time_point Permit::* limit, Use use) {
  const Key key(call, handle);
  Slot& slot = slots_[key.slot()];
  auto seen = Slot::State::open;
  if (!slot.state.compare_exchange_strong(seen, Slot::State::in_use)) {
    return false;
  }
  const Permit& permit = slot.permit;
  FileStat stat;
  const bool used = slot.key == key && permit.epoch == epoch_ &&
                    Clock::now() < std::min(permit.expiry, permit.*limit) &&
                    !failed(stat_of(permit.fd, stat)) && Version(stat) == slot.version &&
                    use(permit, stat);
  slot.state.store(Slot::State::open, std::memory_order_release);
  return used;
}

bool Shortcuts::getattr(Call& call) {
  Handle handle;
  GetattrResults results;
  const auto look = [&](const Permit& permit, const FileStat& stat) {
    results.ok = attributes_of(stat, permit.fsid);
    return true;
  };
  if (!call.decode(handle) || !with_permit(call, handle, &Permit::expiry, look)) {
    return false;
  }
  call.reply(results);
  return true;
}

bool Shortcuts::read(Call& call, uint32_t transfer_size) {
  Range range;
  ReadResults results;
  const auto copy = [&](const Permit& permit, const FileStat& stat) {
    if (range.offset >= stat.stx_size) {
      return false;
    }
    const uint64_t left = stat.stx_size - range.offset;
    const std::span<std::byte> buffer =
        call.buffer(std::min<uint64_t>({range.count, transfer_size, left}));
    const iovec target{buffer.data(), buffer.size()};
    results.always = attributes_of(stat, permit.fsid);
    results.ok = {static_cast<uint32_t>(buffer.size()), buffer.size() == left, {buffer}};
    return !buffer.empty() && ::preadv2(permit.reader, &target, 1, static_cast<off_t>(range.offset),
                                        permit.read_flags) == std::ssize(buffer);
  };
  if (!call.decode(range) || !with_permit(call, range.file, &Permit::read_expiry, copy)) {
    return false;
  }
  call.reply(results);
  return true;
}

}  // namespace rdmarpc::nfs3
