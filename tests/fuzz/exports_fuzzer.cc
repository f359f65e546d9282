// The parsers of exports(5) and of an export's own options. No name is looked up.
#include <fmt/format.h>

#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/exports/table.h"
#include "fs/exports/clients/host_pattern.h"
#include "rdmarpc/error.h"
#include "tests/fuzz/fuzz.h"

namespace rdmarpc::fuzz {
namespace {

/// Writes an export in the plainest form of exports(5).
std::string entry_for(const fs::ExportOptions& options) {
  const auto in_octal = [](const std::string& word) {
    std::string text;
    for (const unsigned char c : word) {
      text += fmt::format("\\{:03o}", c);
    }
    return text;
  };
  const std::array<const char*, 3> squash{"root_squash", "no_root_squash", "all_squash"};
  std::string text = in_octal(options.path);
  for (const fs::ClientRule& rule : options.clients) {
    text += fmt::format(" {}({},{},{}", in_octal(rule.hosts), rule.read_only ? "ro" : "rw",
                        squash.at(static_cast<size_t>(rule.squash)),
                        rule.secure.value() ? "secure" : "insecure");
    text += rule.anonymous_uid ? fmt::format(",anonuid={}", *rule.anonymous_uid) : "";
    text += rule.anonymous_gid ? fmt::format(",anongid={}", *rule.anonymous_gid) : "";
    text += rule.cross_mounts ? ",crossmnt" : "";
    text += rule.hidden ? "" : ",nohide";
    text += options.fsid ? fmt::format(",fsid={}", *options.fsid) : "";
    text += options.mountpoint ? ",mp)" : ")";
  }
  return text + "\n";
}

void check_table(std::string_view text) {
  cmd::ExportsTable table;
  try {
    table.add("f", text);
  } catch (const InvalidArgument& error) {
    const std::string_view message = error.what();
    require(message.starts_with("f:") && message.find('\n') == message.npos,
            "an error is one line, which names its place");
    return;
  }
  cmd::ExportsTable again;
  for (const cmd::Entry<fs::ExportOptions>& entry : table.exports()) {
    require(!entry.value.clients.empty(), "no export is open to all for want of a rule");
    again.add("again", entry_for(entry.value));
  }
  require(again.exports() == table.exports(), "a table means the same in its plainest form");
}

void check_options(std::string_view text) {
  fs::ExportOptions options;
  try {
    cmd::apply_export_options(text, options);
  } catch (const InvalidArgument&) {
    return;
  }
  fs::ExportOptions again;
  cmd::apply_export_options(cmd::print_export_options(options), again);
  require(again.deny == options.deny && again.allow == options.allow &&
              std::ranges::equal(again.clients, options.clients, {}, &fs::ClientRule::hosts,
                                 &fs::ClientRule::hosts),
          "printed options name the same hosts");
}

}  // namespace

void run(Bytes input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  check_table(text);
  check_options(text);
}

std::vector<Buffer> seeds() {
  std::vector<Buffer> all;
  for (const std::string_view text : {
           "\xef\xbb\xbf# note\r\n/a -rw,sync one two(ro,no_root_squash) \\\n @group(all_squash)\n",
           "\"/a b\" *.example.org(anonuid=-2,anongid=7) n[0-9]?(insecure,sec=sys:none) (mp=/a)\n",
           "/c\\040d 192.0.2.0/255.255.255.0(fsid=root) 2001:db8::/32 192.0.2.*\n/c\\040d ::1(mp)",
           "/e *(fsid=c673eb9e-1f4b-4a5e-9d3c-0123456789ab,crossmnt,xprtsec=none)\n/f\n",
           "ro,allow=192.0.2.0/24,client=@group(rw,anonuid=1),client=*.x,deny=192.0.2.9,fsid=3",
       }) {
    const Bytes bytes = std::as_bytes(std::span(text));
    all.emplace_back(bytes.begin(), bytes.end());
  }
  return all;
}

}  // namespace rdmarpc::fuzz
