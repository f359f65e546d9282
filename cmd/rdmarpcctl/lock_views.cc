#include <fmt/format.h>

#include "cmd/rdmarpcctl/table.h"
#include "cmd/rdmarpcctl/views.h"

namespace rdmarpc::cmd {

std::string view(const v1::LockList& list) {
  Table table({"CLIENT", "NAME", ">OWNER", "STATE", "KIND", "BYTES", "FILE"});
  for (const v1::Lock& lock : list.locks()) {
    const std::string last =
        lock.length() == 0 ? "end" : std::to_string(lock.offset() + lock.length() - 1);
    table.add({lock.client(), lock.client_name(), std::to_string(lock.owner()),
               lock.waiting() ? "waiting" : "held", lock.kind(),
               fmt::format("{}-{}", lock.offset(), last),
               lock.path().empty() ? fmt::format("inode {} of {}", lock.inode(), lock.export_path())
                                   : lock.path()});
  }
  std::string text = table.text("no locks");
  if (const uint64_t more = list.total() - list.locks_size(); more != 0) {
    text += fmt::format("and {} more; raise --limit, or give --client\n", more);
  }
  if (list.grace_seconds() > 0) {
    text += fmt::format("for {} more, only earlier locks can be reclaimed, by: {}\n",
                        time_text(list.grace_seconds()), fmt::join(list.clients(), " "));
  }
  if (!list.obstacle().empty()) {
    text += fmt::format("NFSv3 locks cannot be offered: {}\n", list.obstacle());
  }
  return text;
}

std::string view(const v1::LocksReleased& released) {
  return fmt::format("released {}\n", released.count());
}

}  // namespace rdmarpc::cmd
