#include "rdmarpc/program.h"

#include <fmt/core.h>

#include "rdmarpc/error.h"

namespace rdmarpc {

Program::Program(std::string name, uint32_t number, uint32_t version)
    : name_(std::move(name)), number_(number), version_(version) {}

Program& Program::add(uint32_t number, RawProcedure procedure) {
  procedures_.insert_or_assign(number, std::move(procedure));
  return *this;
}

Program& Program::otherwise(RawProcedure procedure) {
  otherwise_ = std::move(procedure);
  return *this;
}

Program& Program::on_session(std::function<void(const PeerSession&, SessionEvent)> handler) {
  on_session_ = std::move(handler);
  return *this;
}

RawProcedure& Program::added(uint32_t number) {
  const auto found = procedures_.find(number);
  if (found == procedures_.end()) {
    throw InvalidArgument(fmt::format("{} has no procedure {}; add it first", name_, number));
  }
  return found->second;
}

void Program::check_owner(uint32_t program, uint32_t version) const {
  if (program != number_ || version != version_) {
    throw InvalidArgument(
        fmt::format("a procedure of program {} version {} cannot be added to {} ({} version {})",
                    program, version, name_, number_, version_));
  }
}

}  // namespace rdmarpc
