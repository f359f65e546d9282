// Whose ids the server acts with.
#pragma once

#include <sys/types.h>

#include "rdmarpc/fs/export.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// An id that no user, group or file has.
inline constexpr uint32_t no_id = UINT32_MAX;

/// The usual anonymous uid and gid.
inline constexpr uint32_t nobody = 65534;

const Credentials& own_credentials();

/// True for `no_id`, and for `nobody` in a user namespace that does not map every uid, since such a
/// namespace shows each unmapped id as `nobody`.
bool may_be_unmapped_id(uint32_t id);

/// Throws Error if this process cannot honour the export's squashing or its anonymous ids.
void check_identities(const ExportOptions& options);

/// Gives this thread alone an identity, and with it no capability, until the scope ends. Keep to
/// file system calls inside: a thread started there would inherit the ids. For a guest it does
/// nothing.
class ActAs {
 public:
  enum class Ids { all, user_only };

  explicit ActAs(const Credentials& identity, Ids ids = Ids::all);
  ~ActAs();
  ActAs(const ActAs&) = delete;
  ActAs& operator=(const ActAs&) = delete;

  /// Nothing may be done if this failed.
  Errc status() const { return status_; }

 private:
  Errc status_ = Errc::ok;
  bool groups_changed_ = false;
  bool gid_changed_ = false;
  bool uid_changed_ = false;
};

}  // namespace rdmarpc::fs::posix
