// Whose ids the server acts with.
#pragma once

#include <sys/types.h>

#include <boost/container/small_vector.hpp>

#include "programs/nfs3/service.h"
#include "programs/nfs3/status.h"

namespace rdmarpc::nfs3 {

struct Identity {
  using Groups = boost::container::small_vector<gid_t, 16>;

  uid_t uid = 0;
  gid_t gid = 0;
  Groups groups;

  bool operator==(const Identity& other) const = default;
};

/// False unless the process is root and may change its ids. Then every caller acts as the process.
bool acts_as_callers();

/// Throws Error if the export's anonymous ids cannot be taken on, or its squashing not kept to.
void check_identities(const ExportOptions& options);

/// Works out who a call acts as. `credential` is null for AUTH_NONE. With manage_groups it may
/// block on the user database.
NfsStat identify_caller(const ExportOptions& options, const AuthSys* credential,
                        Identity& identity);

/// Gives this thread alone an identity, and with it no capability, until the scope ends. Keep to
/// file system calls inside: a thread started there would inherit the ids.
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
