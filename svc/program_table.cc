#include "svc/program_table.h"

namespace rdmarpc::svc {

void ProgramTable::add(Program program) {
  const uint64_t place = key(program.number(), program.version());
  programs_[place] = std::make_shared<const Program>(std::move(program));
}

void ProgramTable::set_catch_all(std::optional<RawProcedure> procedure) {
  catch_all_ = procedure ? std::make_shared<const RawProcedure>(std::move(*procedure)) : nullptr;
}

ProgramTable::Match ProgramTable::find(uint32_t program, uint32_t version,
                                       uint32_t procedure) const {
  if (const auto found = programs_.find(key(program, version)); found != programs_.end()) {
    return {found->second->find(procedure), AcceptStat::proc_unavail};
  }
  const auto first = programs_.lower_bound(key(program, 0));
  const auto end = programs_.upper_bound(key(program, UINT32_MAX));
  if (catch_all_ || first == end) {
    return {catch_all_.get(), AcceptStat::prog_unavail};
  }
  return {nullptr, AcceptStat::prog_mismatch, first->second->version(),
          std::prev(end)->second->version()};
}

}  // namespace rdmarpc::svc
