// OPEN. It finds or makes the file, checks the caller's rights, and then takes the reservation.
#include "programs/nfs4/operations/creation.h"
#include "programs/nfs4/operations/delegating.h"
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/operations/state_checks.h"
#include "programs/nfs4/server/attributes.h"
#include "programs/nfs4/server/navigation.h"

namespace rdmarpc::nfs4::serve {
namespace {

using ClaimKind = OpenClaim::Kind;

class Opening {
 public:
  Opening(Compound& compound, const OpenArguments& arguments, OpenResults& results)
      : compound_(compound),
        arguments_(arguments),
        results_(results),
        is_reclaim_(arguments.claim.kind == ClaimKind::previous),
        owner_(owner_key(arguments.owner.name.value)),
        share_(share_of(arguments.access, arguments.deny)) {}

  Task<Stat> run();

 private:
  Stat check_arguments() const;
  Task<Stat> find_record();
  Task<Stat> reach_file();
  Task<Stat> create();
  Task<Stat> check_rights();
  Task<Stat> hold_file();
  Task<Stat> reserve();
  /// This sets `earlier_` to the owner's previous reservation, and adds that reservation to
  /// `share_`.
  Stat try_to_reserve();
  Task<Stat> truncate();
  void undo();

  Compound& compound_;
  const OpenArguments& arguments_;
  OpenResults& results_;
  const bool is_reclaim_;
  const std::string owner_;
  fs::Share share_;
  std::optional<fs::Share> earlier_;
  std::shared_ptr<fs::StateClient> record_;
  std::shared_ptr<const OpenFile> file_;
  bool was_created_ = false;
  bool truncates_ = false;
};

Stat Opening::check_arguments() const {
  const OpenClaim& claim = arguments_.claim;
  const OpenHow& how = arguments_.how;
  const uint32_t known = share_both | OpenArguments::want_mask | OpenArguments::want_flags;
  if (!compound_.current) {
    return Stat::nofilehandle;
  }
  if (claim.kind == ClaimKind::previously_delegated_name ||
      claim.kind == ClaimKind::previously_delegated_handle) {
    return Stat::notsupp;
  }
  if (share_.access == 0 || (arguments_.access & ~known) != 0 || arguments_.deny > share_both ||
      (how.creates && claim.kind != ClaimKind::name)) {
    return Stat::inval;
  }
  const Bitmap given = how.attributes.present & supported_attributes(compound_.minor_version);
  if (how.is_exclusive() && !(given - exclusive_create_attributes).empty()) {
    return Stat::inval;
  }
  return claim.has_name() ? check_name(claim.name) : Stat::ok;
}

Task<Stat> Opening::find_record() {
  Client& client = compound_.client();
  {
    const Client::Locked locked = client.mutable_state();
    if (const Stat status = check_grace(compound_, *locked, is_reclaim_); failed(status)) {
      co_return status;
    }
    record_ = locked->record;
    locked->last_open_at = Clock::now();
  }
  if (!record_) {
    co_await compound_.allow_blocking();
    compound_.durable.records.write(client);
    record_ = client.mutable_state()->record;
  }
  // This comes early, so that no file is made that could not be opened.
  if (!record_ || !compound_.locks().shares().has_room(*record_)) {
    co_return expire_client_if_at_limit(compound_, Stat::nospc);
  }
  // Only an open with deny bits needs a record on disk, since a client can simply repeat any other
  // open after a restart.
  co_return share_.deny == 0 ? Stat::ok : check_record(compound_, *client.mutable_state());
}

Task<Stat> Opening::create() {
  using IfExists = fs::NewFile::IfExists;
  const OpenHow& how = arguments_.how;
  fs::NewFile wanted{.if_exists = how.is_exclusive() ? IfExists::compare_verifier : IfExists::fail,
                     .verifier = how.verifier};
  Created created;
  const Stat status =
      co_await create_file(compound_, arguments_.claim.name, how.attributes, wanted, created);
  if (failed(status)) {
    co_return status;
  }
  results_.change = created.change;
  results_.attributes_set = created.attributes_set;
  if (how.is_exclusive()) {
    // This tells the client where the verifier is, so that it sets the times.
    results_.attributes_set =
        results_.attributes_set | Bitmap{Attribute::time_access, Attribute::time_modify};
  }
  compound_.current = std::move(created.file);
  was_created_ = true;
  co_return Stat::ok;
}

Task<Stat> Opening::reach_file() {
  const OpenHow& how = arguments_.how;
  if (!arguments_.claim.has_name()) {
    co_return Stat::ok;
  }
  if (how.creates && how.mode != OpenHow::Mode::unchecked) {
    co_return co_await create();
  }
  Position& directory = compound_.current;
  Position file;
  Stat status = co_await go_to_child(compound_, directory, arguments_.claim.name, file);
  if (status == Stat::noent && how.creates) {
    status = co_await create();
    if (status != Stat::exist) {
      co_return status;
    }
    status = co_await go_to_child(compound_, directory, arguments_.claim.name, file);
    // Someone keeps making and removing the name.
    status = status == Stat::noent ? Stat::delay : status;
  }
  if (!failed(status)) {
    status = co_await compound_.need_attributes(directory);
  }
  if (failed(status)) {
    co_return status;
  }
  const uint64_t change = Compound::change_attribute(directory);
  results_.change = {true, change, change};
  // Of the attributes, only a size of 0 applies to a file that is there. The size is encoded first.
  uint64_t size = 0;
  truncates_ = how.attributes.present.has(Attribute::size) &&
               xdr::Decoder(how.attributes.values)(size) && size == 0;
  compound_.current = std::move(file);
  co_return truncates_ && (share_.access & fs::Permission::write) == 0 ? Stat::inval : Stat::ok;
}

Task<Stat> Opening::check_rights() {
  using fs::Right;
  Position& position = compound_.current;
  const bool writes = (share_.access & fs::Permission::write) != 0;
  Stat status = co_await compound_.need_regular(position);
  status = failed(status) || !writes ? status : Compound::need_writable(position);
  if (!failed(status) && arguments_.claim.has_delegation()) {
    State* unused = nullptr;
    status = find_state(*compound_.client().mutable_state(), position, arguments_.claim.delegation,
                        State::Kind::delegation, unused);
  }
  if (failed(status)) {
    co_return status;
  }
  // The mode does not restrict a file's creator, or an owner who has the file open already. After
  // an exclusive create the caller must also own the file, since anyone can read the verifier from
  // the file's times.
  const bool owns = position.files->caller().owns(position.file.attributes->uid);
  const bool is_created_or_open = was_created_ || is_reclaim_ || arguments_.claim.has_delegation();
  if ((is_created_or_open && owns) || (was_created_ && !arguments_.how.is_exclusive())) {
    co_return Stat::ok;
  }
  // A client must read a program to run it.
  const uint32_t reading =
      (share_.access & fs::Permission::read) != 0 ? Right::read | Right::execute : 0;
  const uint32_t writing = writes ? Right::modify : 0;
  const fs::Result<uint32_t> rights =
      co_await position.files->access(position.file, reading | writing);
  const bool may = (reading == 0 || (*rights & reading) != 0) && (*rights & writing) == writing;
  co_return rights && !may ? Stat::access : to_wire(rights.error());
}

Task<Stat> Opening::hold_file() {
  Position& position = compound_.current;
  fs::ExportCall& files = *position.files;
  // The holder of a delegation opens the file without telling the server. A reclaim needs no
  // recall, since no delegation conflicted with the open before the restart.
  if (!is_reclaim_ && ((share_.access & fs::Permission::write) != 0 || share_.deny != 0)) {
    const fs::Errc status = co_await files.recall(position.file.id);
    if (failed(status)) {
      co_return to_wire(status);
    }
  }
  fs::LockedFile name = locked_file_of(position);
  file_ = compound_.client().mutable_state()->stateids.file_of(name.key);
  if (!file_) {
    // The attributes of the look-up are kept, since a delegation is checked against those.
    fs::FileRef file{position.file.id};
    const fs::Result<std::shared_ptr<fs::FileHold>> hold = co_await files.hold(file);
    if (!hold) {
      co_return to_wire(hold.error());
    }
    file_ =
        std::make_shared<const OpenFile>(OpenFile{std::move(name), position.handle, files.fsid(),
                                                  file.id, files.delegation_key(file.id), *hold});
  }
  co_return Stat::ok;
}

Stat Opening::try_to_reserve() {
  const Client::Locked locked = compound_.client().mutable_state();
  // The Keeper may have ended the client's state already.
  if (compound_.client().lease()->is_revoked()) {
    return Stat::expired;
  }
  State* open = locked->stateids.find(State::Kind::open, file_->name.key, owner_);
  earlier_ = open != nullptr ? std::optional(open->share) : std::nullopt;
  if (earlier_) {
    // An owner's earlier deny bits apply to its own new OPEN too (RFC 8881 9.7).
    if ((earlier_->deny & share_of(arguments_.access, 0).access) != 0 && !is_reclaim_) {
      return Stat::share_denied;
    }
    share_ = {share_.access | earlier_->access, share_.deny | earlier_->deny};
  }
  const fs::LockStatus status =
      compound_.locks().share_at_once(file_->name, {{record_, 0, owner_}, is_reclaim_}, share_);
  if (status != fs::LockStatus::granted) {
    return to_wire(status);
  }
  locked->record = record_;
  if (open == nullptr) {
    open = &locked->stateids.add({.file = file_, .owner = owner_});
  }
  open->share = share_;
  results_.stateid = open->advance();
  return Stat::ok;
}

Task<Stat> Opening::reserve() {
  Stat status = try_to_reserve();
  if (status == Stat::denied) {
    co_await compound_.allow_blocking();
    compound_.locks().end_expired_sharers(file_->name, {record_, 0, owner_}, share_);
    status = try_to_reserve();
  }
  if (status == Stat::denied) {
    status = is_reclaim_ ? Stat::reclaim_conflict : Stat::share_denied;
  }
  co_return status;
}

// The client never learns of the new stateid, so its old one must stay good.
void Opening::undo() {
  const Client::Locked locked = compound_.client().mutable_state();
  State* const open = locked->stateids.find(results_.stateid.number);
  if (open == nullptr || open->id != results_.stateid) {
    return;
  }
  if (earlier_) {
    open->share = *earlier_;
    --open->id.sequence;
    compound_.locks().shares().set(file_->name, {{record_, 0, owner_}}, *earlier_);
  } else if (open->locks.empty()) {
    locked->stateids.take(results_.stateid.number);
    compound_.locks().unshare(file_->name, {record_, 0, owner_});
  }
}

Task<Stat> Opening::truncate() {
  Position& position = compound_.current;
  const fs::NewAttributes empty{.size = 0};
  const std::optional<fs::Time> any_ctime;
  const fs::Errc status = co_await position.files->set_attributes(position.file, empty, any_ctime);
  if (failed(status)) {
    undo();
  }
  results_.attributes_set = {Attribute::size};
  co_return to_wire(status);
}

Task<Stat> Opening::run() {
  Stat status = check_arguments();
  const std::array steps{&Opening::find_record, &Opening::reach_file, &Opening::check_rights,
                         &Opening::hold_file, &Opening::reserve};
  for (size_t step = 0; step < steps.size() && !failed(status); ++step) {
    status = co_await (this->*steps.at(step))();
  }
  if (failed(status)) {
    co_return status;
  }
  compound_.note_change();
  if (truncates_) {
    status = co_await truncate();
  }
  if (!failed(status)) {
    results_.flags = OpenResults::has_posix_locks | OpenResults::may_notify_lock;
    compound_.current.stateid = results_.stateid;
    co_await offer_delegation(compound_, arguments_, file_, results_.delegation);
  }
  co_return status;
}

}  // namespace

Task<Stat> open(Compound& compound, const OpenArguments& arguments, OpenResults& results) {
  Opening opening(compound, arguments, results);
  co_return co_await opening.run();
}

}  // namespace rdmarpc::nfs4::serve
