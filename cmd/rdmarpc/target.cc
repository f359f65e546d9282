#include "cmd/rdmarpc/target.h"

#include "base/log.h"
#include "clnt/priority.h"
#include "cmd/common/units.h"

namespace rdmarpc::cmd {
namespace {

void set_path_option(Path& path, std::string_view option) {
  const std::string_view value = option.substr(option.find('=') + 1);
  if (option.starts_with("source=")) {
    SourceAddress::parse(value, path.source.emplace());
  } else if (option.starts_with("priority=")) {
    path.priority = static_cast<unsigned>(parse_number(value, 0, UINT16_MAX));
  } else {
    throw InvalidArgument(fmt::format(
        "unknown path option '{}'; write source=ADDRESS or priority=N", escaped(option)));
  }
}

/// Reads HOST:/PATH as mount(8) does, where the PATH may be left out.
std::optional<Target> parse_mount_source(std::string_view text) {
  const size_t slash = std::min(text.find('/'), text.size());
  if (slash < 2 || text[slash - 1] != ':' || text.substr(slash).starts_with("//")) {
    return std::nullopt;
  }
  const std::string_view host = text.substr(0, slash - 1);
  // A URL that has lost a slash must not be sent to a host called tcp.
  if (host.find(',') != host.npos || host == "tcp" || host == "rdma" || host == "rdma+tcp") {
    return std::nullopt;
  }
  return Target{{{Url::parse(fmt::format("tcp://{}", host)).to_string()}},
                std::string(text.substr(slash))};
}

}  // namespace

Target Target::parse(std::string_view text) {
  if (const std::optional<Target> target = parse_mount_source(text)) {
    return *target;
  }
  Target target;
  while (true) {
    size_t end = text.find_first_of(",/");
    const bool has_scheme = end != 0 && end != text.npos && text.substr(end - 1, 3) == "://";
    end = std::min(has_scheme ? text.find_first_of(",/", end + 2) : end, text.size());
    const std::string_view item = text.substr(0, end);
    if (!has_scheme && !target.paths.empty() && item.find('=') != item.npos) {
      set_path_option(target.paths.back(), item);
    } else {
      target.paths.push_back({Url::parse(item).to_string()});
    }
    text.remove_prefix(end);
    if (!text.starts_with(',')) {
      break;
    }
    text.remove_prefix(1);
  }
  // Any other comma may be part of a name.
  if (text.find("://", text.find(',')) != text.npos) {
    throw InvalidArgument(
        fmt::format("'{}' goes on after its PATH; write that once and last, as in "
                    "rdma://192.0.2.1,tcp://192.0.2.1/srv/file",
                    escaped(text)));
  }
  target.file = text;
  return target;
}

std::string Target::to_string() const {
  std::string text;
  for (const Path& path : paths) {
    text += (text.empty() ? "" : ",") + path_name(path);
    text += path.priority ? fmt::format(",priority={}", *path.priority) : "";
  }
  return text + file;
}

Url Target::url() const { return Url::parse(paths.at(0).url + file); }

void SourceAddress::parse(std::string_view text, Address& value) {
  const std::optional<Address> address = Address::parse(text);
  if (!address) {
    throw InvalidArgument(fmt::format(
        "'{}' is not a numeric address; write one like 192.0.2.1 or 2001:db8::1", escaped(text)));
  }
  value = *address;
}

std::string path_name(const Path& path) {
  return path.source ? fmt::format("{},source={}", path.url, path.source->host()) : path.url;
}

unsigned priority_of(const Path& path) {
  return clnt::priority_of(path, Url::parse(path.url).scheme);
}

std::string last_failure(const PathStatus& status) {
  return status.last_error.empty() ? "it has not answered yet" : status.last_error;
}

}  // namespace rdmarpc::cmd
