#include "svc/calls/program_table.h"

#include <algorithm>

#include "base/guarded.h"
#include "base/log.h"

namespace rdmarpc::svc {

void ProgramTable::add(Program program) {
  if (!program.otherwise_) {
    program.procedures_.try_emplace(0, RawProcedure{.handler = [](Call call) { call.reply(); },
                                                    .name = "NULL",
                                                    .max_results = 0,
                                                    .idempotent = true});
  }
  Entry entry{.program = std::make_shared<const Program>(std::move(program)),
              .otherwise = {.error = AcceptStat::proc_unavail}};
  const Program& added = *entry.program;
  for (const auto& [number, procedure] : added.procedures_) {
    entry.procedures[number] = assign_slot(added, number, procedure);
  }
  if (added.otherwise_) {
    entry.otherwise = assign_slot(added, std::nullopt, *added.otherwise_);
  }
  programs_[key(added.number(), added.version())] = std::move(entry);
  make_direct_tables();
}

void ProgramTable::remove(uint32_t program, uint32_t version) {
  programs_.erase(key(program, version));
  make_direct_tables();
}

void ProgramTable::make_direct_tables() {
  // With more tables than this, scanning them costs more than search().
  constexpr size_t most = 16;
  direct_tables_.clear();
  for (const auto& [place, entry] : programs_) {
    if (direct_tables_.size() == most) {
      return;
    }
    DirectTable& list = direct_tables_.emplace_back(DirectTable{place});
    for (uint32_t number = 0; number < list.matches.size(); ++number) {
      list.matches[number] = search(entry.program->number(), entry.program->version(), number);
    }
  }
}

ProgramTable::Match ProgramTable::assign_slot(const Program& program,
                                              std::optional<uint32_t> number,
                                              const RawProcedure& procedure) {
  const auto known = std::ranges::find_if(names_, [&](const ProcedureName& name) {
    return name.program == program.number() && name.version == program.version() &&
           name.procedure == number;
  });
  const auto index = static_cast<uint32_t>(known - names_.begin());
  const std::string fallback = number ? std::to_string(*number) : "other";
  names_.resize(std::max<size_t>(names_.size(), index + 1));
  names_[index] = {program.number(), program.version(), number, program.name(),
                   procedure.name.empty() ? fallback : procedure.name};
  return {&procedure, index};
}

void ProgramTable::set_catch_all(std::optional<RawProcedure> procedure) {
  catch_all_ = procedure ? std::make_shared<const RawProcedure>(std::move(*procedure)) : nullptr;
}

[[gnu::noinline]] ProgramTable::Match ProgramTable::search(uint32_t program, uint32_t version,
                                                           uint32_t procedure) const {
  if (const auto found = programs_.find(key(program, version)); found != programs_.end()) {
    const Entry& entry = found->second;
    const auto match = entry.procedures.find(procedure);
    return match != entry.procedures.end() ? match->second : entry.otherwise;
  }
  return catch_all_ ? Match{.procedure = catch_all_.get()} : refusal(program);
}

ProgramTable::Match ProgramTable::refusal(uint32_t program) const {
  const auto first = programs_.lower_bound(key(program, 0));
  const auto end = programs_.upper_bound(key(program, UINT32_MAX));
  if (first == end) {
    return {.error = AcceptStat::prog_unavail};
  }
  return {.error = AcceptStat::prog_mismatch,
          .low = first->second.program->version(),
          .high = std::prev(end)->second.program->version()};
}

bool ProgramTable::expects_probes_of(uint32_t program) const {
  return std::ranges::any_of(programs_, [&](const auto& entry) {
    return std::ranges::count(entry.second.program->probed_, program) != 0;
  });
}

void ProgramTable::notify_session_handlers(const PeerSession& session, SessionEvent event) const {
  static BoundedLog session_log;
  for (const auto& [place, entry] : programs_) {
    const Program& program = *entry.program;
    if (program.on_session_) {
      guarded([&] { program.on_session_(session, event); },
              [&](const Error& error) {
                session_log(LogLevel::error, "the session handler of {} threw: {}", program.name(),
                            error.what());
              });
    }
  }
}

std::vector<const RawProcedure*> ProgramTable::procedures() const {
  std::vector<const RawProcedure*> served(names_.size());
  for (const auto& [place, entry] : programs_) {
    for (const auto& [number, match] : entry.procedures) {
      served[match.procedure_index] = match.procedure;
    }
    served[entry.otherwise.procedure_index] = entry.otherwise.procedure;
  }
  served[0] = catch_all_.get();
  return served;
}

}  // namespace rdmarpc::svc
