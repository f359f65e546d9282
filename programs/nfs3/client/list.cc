#include <algorithm>
#include <unordered_set>

#include "base/log.h"
#include "programs/nfs3/client/listing.h"

namespace rdmarpc::nfs3 {
namespace {

FileInfo describe(Remote& remote, std::string name, const RemoteFile& file) {
  const Attributes& attributes = file.attributes;
  FileInfo info{.name = std::move(name),
                .mode = format_bits(attributes.type) | (attributes.mode & 07777),
                .links = attributes.links,
                .uid = attributes.uid,
                .gid = attributes.gid,
                .size = attributes.size,
                .modified = attributes.mtime.seconds};
  if (attributes.type == FileType::link) {
    if (const auto result = remote.attempt(proc::readlink, file.handle); !failed(result->status)) {
      const Bytes target = result->ok.data.bytes;
      info.link_target.assign(reinterpret_cast<const char*>(target.data()), target.size());
    }
  }
  return info;
}

void add_entry(Remote& remote, const Handle& directory, const EntryPlus& plus,
               std::vector<Listed>& files) {
  const std::string& name = plus.entry.name;
  if (name == "." || name == "..") {
    return;
  }
  // Such a name could lead a copy or a script out of the directory.
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    remote.fail("list", fmt::format("the server lists '{}', which no file can be called",
                                    escaped(name.substr(0, 255))));
  }
  if (plus.handle && plus.attributes) {
    files.push_back({name, RemoteFile{*plus.handle, *plus.attributes}});
    return;
  }
  auto found = remote.attempt(proc::lookup, {directory, name});
  if (!failed(found->status) && !found->ok.attributes) {
    if (const auto own = remote.attempt(proc::getattr, found->ok.handle); !failed(own->status)) {
      found->ok.attributes = own->ok;
    }
  }
  if (!failed(found->status) && found->ok.attributes) {
    files.push_back({name, RemoteFile{found->ok.handle, *found->ok.attributes}});
  } else if (found->status != NfsStat::noent) {
    files.push_back({.name = name});
  }
}

Page<EntryPlus> read_page(Remote& remote, const ReaddirplusArguments& next) {
  const auto require = [&](NfsStat status) {
    if (status == NfsStat::bad_cookie) {
      remote.fail("list", "it changed during the listing; try again", status);
    }
    remote.require("list", status);
  };
  auto plus = remote.attempt(proc::readdirplus, next);
  if (plus->status != NfsStat::notsupp) {
    require(plus->status);
    return std::move(plus->ok);
  }
  auto plain =
      remote.attempt(proc::readdir, {next.directory, next.cookie, next.verifier, next.maxcount});
  require(plain->status);
  Page<EntryPlus> page{.verifier = plain->ok.verifier, .eof = plain->ok.eof};
  for (Entry& entry : plain->ok.entries.items) {
    page.entries.items.push_back({std::move(entry)});
  }
  return page;
}

}  // namespace

std::vector<Listed> read_directory(Remote& remote, const Handle& directory) {
  const auto size = static_cast<uint32_t>(
      std::min<size_t>(max_listing, remote.options().client.transport.max_payload));
  ReaddirplusArguments next{.directory = directory, .dircount = size, .maxcount = size};
  std::vector<Listed> files;
  std::unordered_set<std::string> seen;
  for (bool eof = false; !eof;) {
    const Page<EntryPlus> page = read_page(remote, next);
    eof = page.eof;
    const size_t known = seen.size();
    for (const EntryPlus& plus : page.entries.items) {
      if (seen.insert(plus.entry.name).second) {
        add_entry(remote, directory, plus, files);
      }
      next.cookie = plus.entry.cookie;
    }
    // Progress is measured by new names, since cookies can repeat in a loop.
    if (!eof && seen.size() == known) {
      remote.fail("list", "the server's listing does not advance");
    }
    next.verifier = page.verifier;
  }
  std::ranges::sort(files, {}, &Listed::name);
  return files;
}

std::vector<FileInfo> list(const Url& url, const AccessOptions& options) {
  Remote remote(url, options);
  const RemoteFile file = remote.resolve(remote.mount());
  if (file.attributes.type != FileType::directory) {
    return {describe(remote, remote.names().empty() ? "/" : remote.names().back(), file)};
  }
  std::vector<FileInfo> files;
  for (const Listed& entry : read_directory(remote, file.handle)) {
    files.push_back(entry.file ? describe(remote, entry.name, *entry.file)
                               : FileInfo{.name = entry.name});
  }
  return files;
}

std::vector<std::string> list_exports(const Url& url, const AccessOptions& options) {
  return Remote(url, options).exports();
}

}  // namespace rdmarpc::nfs3
