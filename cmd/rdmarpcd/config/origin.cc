#include "cmd/rdmarpcd/config/origin.h"

namespace rdmarpc::cmd {

std::string Origin::to_string() const {
  switch (kind) {
    case Kind::built_in:
      return "default";
    case Kind::command_line:
      return "command line";
    case Kind::rdmarpcctl:
      return "rdmarpcctl";
    case Kind::file:
      break;
  }
  return line;
}

}  // namespace rdmarpc::cmd
