#include "cmd/rdmarpcd/config/difference.h"

#include "cmd/rdmarpcd/config/keys.h"

namespace rdmarpc::cmd {

Difference compare(Config before, Config after, std::string_view changed_anyway) {
  const Keys old_keys(before);
  const Keys new_keys(after);
  Difference difference;
  for (const Key& key : new_keys.all()) {
    if (key.name != changed_anyway && key.variable.equals(old_keys.at(key.name).variable)) {
      continue;
    }
    (key.live ? difference.live : difference.need_restart).push_back(key.name);
    if (before.origin_of(key.name).kind == Origin::Kind::rdmarpcctl) {
      difference.undone.push_back(key.name);
    }
  }
  return difference;
}

}  // namespace rdmarpc::cmd
