#pragma once

#include <boost/intrusive/set.hpp>
#include <cstdint>

namespace rdmarpc::xprt {

/// A call that waits for its reply. It leaves its table when destroyed.
struct XidEntry
    : boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  uint32_t xid = 0;
};

/// Matches replies to the calls that this side made, without allocating. Calls from the other
/// side never come here, so the two directions may use the same xids (RFC 8167 2.4.1).
template <class T>
class XidTable {
 public:
  void insert(T& entry) { entries_.insert(entry); }
  static void erase(T& entry) { entry.XidEntry::unlink(); }

  /// Returns the oldest entry with this xid, or null.
  T* find(uint32_t xid) {
    const auto found = entries_.lower_bound(xid);
    return found != entries_.end() && found->xid == xid ? static_cast<T*>(&*found) : nullptr;
  }

 private:
  struct KeyOf {
    using type = uint32_t;
    const type& operator()(const XidEntry& entry) const { return entry.xid; }
  };

  boost::intrusive::multiset<XidEntry, boost::intrusive::key_of_value<KeyOf>,
                             boost::intrusive::constant_time_size<false>>
      entries_;
};

}  // namespace rdmarpc::xprt
