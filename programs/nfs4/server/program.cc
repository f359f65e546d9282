// Runs the operations of each COMPOUND in turn, and answers it exactly once.
#include <boost/container/small_vector.hpp>

#include "programs/nfs4/server/request_scan.h"
#include "programs/nfs4/server/served_operations.h"

namespace rdmarpc::nfs4 {
namespace {

using OperationKind = ServedOperation::Kind;

// An operation that changes something runs only if its results are sure to fit.
constexpr size_t max_change_results_size = 144;

// Healthy clients get these all the time.
bool is_expected(Stat status) {
  constexpr std::array expected{Stat::ok,     Stat::noent,    Stat::notsupp,
                                Stat::denied, Stat::nxio,     Stat::noxattr,
                                Stat::same,   Stat::not_same, Stat::grace};
  return std::ranges::count(expected, status) != 0;
}

void add_failure(EncodedResults& results, uint32_t number, Stat status) {
  results.begin(number, status);
  // SETATTR returns its bitmap even when it fails.
  if (number == op::setattr.number) {
    results.append(Bitmap());
  }
}

void reply_with(Call& call, const std::string& tag, Stat status, const EncodedResults& results) {
  xdr::Encoder encoder = call.start_reply();
  encoder(status, tag);
  results.encode(encoder);
  call.finish_reply(encoder);
}

class CompoundRun {
 public:
  CompoundRun(Core& core, const DurableState& durable, Call& call, const CompoundHeader& header,
              xdr::Decoder& decoder)
      : compound_(core, durable, call), header_(header), decoder_(decoder) {
    compound_.minor_version = header.minor_version;
    compound_.tag_size = header.tag.value.size();
    compound_.operation_count = header.operation_count;
  }

  Task<> run();

 private:
  Stat check_may_run(uint32_t number, const ServedOperation& operation) const;
  Task<Stat> run_next();
  bool is_replay() const {
    return compound_.slot && compound_.slot->verdict() == SlotUse::Verdict::replay;
  }
  void replay();
  void finish();

  Compound compound_;
  const CompoundHeader& header_;
  xdr::Decoder& decoder_;
  /// This is the operation that is running, or ran last.
  uint32_t number_ = illegal_operation;
  const Clock::time_point began_at_ = Clock::now();
  Clock::time_point last_ended_at_ = began_at_;
  boost::container::small_vector<OperationCounts::Sample, 8> samples_;
};

Stat CompoundRun::check_may_run(uint32_t number, const ServedOperation& operation) const {
  const bool is_first = compound_.results.count() == 0;
  if (number == op::sequence.number) {
    return is_first ? Stat::ok : Stat::sequence_pos;
  }
  if (is_first && operation.kind != OperationKind::sessionless) {
    return Stat::op_not_in_session;
  }
  if (is_first && header_.operation_count != 1) {
    return Stat::not_only_op;
  }
  if (operation.run == nullptr) {
    return Stat::notsupp;
  }
  return operation.kind == OperationKind::idempotent
             ? Stat::ok
             : compound_.check_room(max_change_results_size);
}

Task<Stat> CompoundRun::run_next() {
  const bool has_number = decoder_(number_);
  const ServedOperation* const operation = find_operation(number_, header_.minor_version);
  if (!has_number || operation == nullptr) {
    number_ = illegal_operation;
    co_return has_number ? Stat::op_illegal : Stat::badxdr;
  }
  Stat status = check_may_run(number_, *operation);
  if (!failed(status)) {
    status = co_await operation->run(compound_, decoder_);
  }
  if (!failed(status) && operation->kind != OperationKind::idempotent) {
    compound_.note_change();
  } else if (!failed(status)) {
    status = compound_.check_room(0);
    if (failed(status)) {
      compound_.results.drop_last();
    }
  }
  const Clock::time_point now = Clock::now();
  samples_.push_back(
      {number_, operation->name, !is_expected(status), now - std::exchange(last_ended_at_, now)});
  co_return status;
}

// If the reply was not cached, the operation after the SEQUENCE gets RETRY_UNCACHED_REP.
void CompoundRun::replay() {
  if (const std::optional<EncodedResults>& kept = compound_.slot->earlier_reply()) {
    compound_.results = kept->copy();
  } else if (uint32_t number = 0; header_.operation_count > 1 && decoder_(number)) {
    const bool is_known = find_operation(number, header_.minor_version) != nullptr;
    add_failure(compound_.results, is_known ? number : illegal_operation,
                is_known ? Stat::retry_uncached_rep : Stat::op_illegal);
  }
}

void CompoundRun::finish() {
  const EncodedResults& results = compound_.results;
  if (is_replay()) {
    replay();
  } else if (compound_.slot) {
    compound_.slot->commit(compound_.caches_reply ? std::optional(results.copy()) : std::nullopt);
  }
  // The client may use the slot again as soon as it has the reply.
  compound_.slot.reset();
  compound_.core.counts.add({samples_.data(), samples_.size()});
  if (const Position& last = compound_.current; last.files) {
    fs::Activity::Operation& activity = compound_.activity;
    activity.uid = last.files->reported_uid();
    activity.error = is_expected(results.status()) ? "" : status_name(results.status());
    activity.is_out_of_space = results.status() == Stat::nospc || results.status() == Stat::dquot;
    activity.time = last_ended_at_ - began_at_;
    compound_.core.settings.activity->count(last.files->exported(), last.handle, activity);
  }
  compound_.end_changes();
  reply_with(compound_.call, header_.tag.value, results.status(), results);
}

Task<> CompoundRun::run() {
  EncodedResults& results = compound_.results;
  while (results.count() < header_.operation_count && !failed(results.status()) && !is_replay()) {
    const uint32_t index = results.count();
    Stat status = Stat::delay;
    try {
      status = co_await run_next();
    } catch (const StorageStuck&) {
      status = Stat::delay;
    } catch (const Cancelled&) {
      // A COMPOUND that has changed something must not run again, so it is answered with DELAY.
      if (!compound_.has_changed()) {
        throw;
      }
    }
    if (results.count() == index) {
      add_failure(results, number_, status);
    }
  }
  finish();
}

// DELAY makes a mounted client wait, and MINOR_VERS_MISMATCH makes a new client fall back to
// version 3.
void refuse_for_now(Call& call, const CompoundHeader& header, xdr::Decoder& decoder) {
  EncodedResults results;
  if (uint32_t number = 0; decoder(number) && number != op::exchange_id.number &&
                           find_operation(number, header.minor_version) != nullptr) {
    add_failure(results, number, Stat::delay);
  }
  reply_with(call, header.tag.value, results.count() != 0 ? Stat::delay : Stat::minor_vers_mismatch,
             results);
}

Task<> answer_compound(std::shared_ptr<Core> core, Call call) {
  xdr::Decoder decoder(call.arguments(), call.chunks().read);
  CompoundHeader header;
  const DurableState* const durable = core->durable();
  if (!decoder(header) || !has_valid_read_chunks(call)) {
    call.fail(AcceptStat::garbage_args);
  } else if (header.minor_version == 0 || header.minor_version > newest_minor_version) {
    reply_with(call, header.tag.value, Stat::minor_vers_mismatch, EncodedResults());
  } else if (durable == nullptr) {
    refuse_for_now(call, header, decoder);
  } else {
    try {
      CompoundRun compound(*core, *durable, call, header, decoder);
      co_await compound.run();
    } catch (const fs::ExportWithdrawn&) {
      call.move_to_worker(storage_domain(core->exports(), call.arguments()));
    } catch (const Cancelled& cancelled) {
      call.close_connection(cancelled.what());
    }
  }
}

}  // namespace

Program make_program(const std::shared_ptr<Core>& core) {
  Program program("nfs", nfs_program, nfs_version);
  // The session's slots take the place of the reply cache, so the call counts as idempotent.
  program.add(compound_procedure,
              {.handler = [core](Call call) { spawn(answer_compound(core, std::move(call))); },
               .name = "COMPOUND",
               .idempotent = true,
               .bound_results = bound_results,
               .caller_expects_reply = true,
               .storage_domain =
                   [core](const CallHeader& /*header*/, Bytes arguments) {
                     return storage_domain(core->exports(), arguments);
                   },
               .describe =
                   [core](const CallHeader& /*header*/, Bytes arguments) {
                     return describe_request(core->exports(), arguments);
                   }});
  return program;
}

}  // namespace rdmarpc::nfs4
