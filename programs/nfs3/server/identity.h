// Whose ids the server acts with.
#pragma once

#include <sys/types.h>

#include <boost/container/small_vector.hpp>

#include "programs/nfs3/service.h"
#include "programs/nfs3/status.h"

namespace rdmarpc::nfs3 {

/// An id that no user, group or file has.
inline constexpr uint32_t no_id = UINT32_MAX;

struct Identity {
  using Groups = boost::container::small_vector<gid_t, 16>;

  uid_t uid = 0;
  gid_t gid = 0;
  Groups groups;
  /// The process cannot take on these ids. Such a caller may only read: see guest.h.
  bool guest = false;

  bool operator==(const Identity& other) const = default;
};

const Identity& own_identity();

/// Whether `id` is nobody's in particular. A user namespace shows all that it lacks as `nobody`.
bool may_stand_for_others(uint32_t id);

/// Throws Error if this process cannot honour the export's squashing or its anonymous ids.
void check_identities(const ExportOptions& options);

/// Gives this thread alone an identity, and with it no capability, until the scope ends. Keep to
/// file system calls inside: a thread started there would inherit the ids. For a guest it does
/// nothing.
class ActAs {
 public:
  explicit ActAs(const Identity& identity);
  ~ActAs();
  ActAs(const ActAs&) = delete;
  ActAs& operator=(const ActAs&) = delete;

  /// Nothing may be done if this failed.
  NfsStat status() const { return status_; }

 private:
  NfsStat status_ = NfsStat::ok;
  bool groups_changed_ = false;
  bool gid_changed_ = false;
  bool uid_changed_ = false;
};

}  // namespace rdmarpc::nfs3
