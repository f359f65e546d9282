// What the operations of one COMPOUND share. It lives in the frame of the call's coroutine, and so
// on one thread at a time.
#pragma once

#include "fs/exports/export_call.h"
#include "programs/nfs4/protocol/operations.h"
#include "programs/nfs4/server/core.h"

namespace rdmarpc::nfs4 {

/// The current or the saved filehandle. It names a file in an export, a pseudo directory or
/// nothing.
struct Position {
  explicit operator bool() const { return files || pseudo != nullptr; }

  /// This ExportCall has entered the file's export. Positions in one file system may share the
  /// ExportCall.
  std::shared_ptr<fs::ExportCall> files{};
  const PseudoDirectory* pseudo = nullptr;
  fs::Handle handle{};
  /// Its attributes are those that an operation of this COMPOUND saw last, if any.
  fs::FileRef file{};
  Stateid stateid = invalid_stateid;
};

class Compound {
 public:
  Compound(Core& shared, const DurableState& opened, Call& own)
      : core(shared), durable(opened), call(own) {}

  /// session() and client() are only for operations that follow a SEQUENCE.
  Session& session() const { return slot->session(); }
  Client& client() const { return *session().client; }
  fs::LockTable& locks() const { return durable.state->locks; }
  bool in_grace() const { return durable.state->clients.in_grace(); }
  const Address& address() const { return call.peer().address(); }
  /// The tree is the same throughout the COMPOUND.
  const PseudoTree& tree();

  /// From here on the COMPOUND is not cancelled, since it could not run again.
  void note_change();
  /// As ExportCall::end_changes(), for the current and the saved file.
  void end_changes() const { on_export_calls(&fs::ExportCall::end_changes); }
  bool has_changed() const { return has_changed_; }
  /// Resumes on a worker, in the storage domain of the current file if there is one.
  Task<> allow_blocking();

  /// The reply's size so far, with its RPC header.
  size_t reply_size() const;
  /// Fails if the reply, with `more` further bytes, would be too big to send or to cache.
  Stat check_room(size_t more) const;
  /// Returns how many bytes of data this operation may return, leaving room for the short results
  /// of later operations.
  size_t room() const;

  /// Gives a call that is not yet in any export.
  std::shared_ptr<fs::ExportCall> new_export_call();
  /// Both fail unless the position is in an export. need_writable() also fails unless the export
  /// lets the caller make changes.
  static Stat need_file(const Position& position);
  static Stat need_writable(const Position& position);
  /// Fetches the file's attributes into `position`, unless they are there already.
  Task<Stat> need_attributes(Position& position);
  /// Fails unless it is a regular file.
  Task<Stat> need_regular(Position& position);
  /// The change attribute. The attributes must be known.
  static uint64_t change_attribute(const Position& position);
  /// For a file that an operation has just changed.
  static ChangeInfo change_info(const Position& position);

  Core& core;
  const DurableState& durable;
  Call& call;
  uint32_t minor_version = 0;
  size_t tag_size = 0;
  uint32_t operation_count = 0;
  /// What follows the arguments that were decoded last.
  Bytes rest;
  std::optional<SlotUse> slot;
  bool caches_reply = false;
  Position current;
  Position saved;
  EncodedResults results;
  fs::Activity::Operation activity;

 private:
  void on_export_calls(void (fs::ExportCall::*action)()) const;
  size_t reply_limit() const;

  std::shared_ptr<const PseudoTree> tree_;
  bool has_changed_ = false;
};

Stat to_wire(fs::Errc status);
/// Where an operation needs a regular file or a directory, this overload gives the error for the
/// type that the file really has, such as Stat::symlink.
Stat to_wire(fs::Errc status, const fs::FileRef& file);
/// The name in the RFC of an error that an operator may see.
std::string_view status_name(Stat status);

}  // namespace rdmarpc::nfs4
