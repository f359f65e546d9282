#include <algorithm>

#include "programs/nfs3/client/session.h"

namespace rdmarpc::nfs3 {
namespace {

FileInfo describe(Session& session, std::string name, const RemoteFile& file) {
  const Attributes& attributes = file.attributes;
  FileInfo info{.name = std::move(name),
                .mode = format_bits(attributes.type) | (attributes.mode & 07777),
                .links = attributes.links,
                .uid = attributes.uid,
                .gid = attributes.gid,
                .size = attributes.size,
                .modified = attributes.mtime.seconds};
  if (attributes.type == FileType::link) {
    if (const auto result = session.attempt(proc::readlink, file.handle); !failed(result->status)) {
      const Bytes target = result->ok.data.bytes;
      info.link_target.assign(reinterpret_cast<const char*>(target.data()), target.size());
    }
  }
  return info;
}

void add_entry(Session& session, const Handle& directory, const EntryPlus& plus,
               std::vector<FileInfo>& files) {
  const std::string& name = plus.entry.name;
  if (name == "." || name == "..") {
    return;
  }
  if (plus.handle && plus.attributes) {
    files.push_back(describe(session, name, {*plus.handle, *plus.attributes}));
    return;
  }
  const auto found = session.attempt(proc::lookup, {directory, name});
  if (!failed(found->status) && found->ok.attributes) {
    files.push_back(describe(session, name, {found->ok.handle, *found->ok.attributes}));
  } else if (found->status != NfsStat::noent) {
    files.push_back({.name = name});
  }
}

}  // namespace

std::vector<FileInfo> list(const Url& url, const AccessOptions& options) {
  Session session(url, options);
  const RemoteFile file = session.resolve();
  if (file.attributes.type != FileType::directory) {
    return {describe(session, session.names().empty() ? "/" : session.names().back(), file)};
  }
  const auto size =
      static_cast<uint32_t>(std::min<size_t>(max_listing, options.client.transport.max_payload));
  ReaddirplusArguments next{.directory = file.handle, .dircount = size, .maxcount = size};
  std::vector<FileInfo> files;
  for (bool eof = false; !eof;) {
    const auto result = session.call("list", proc::readdirplus, next);
    const Page<EntryPlus>& page = result->ok;
    eof = page.eof;
    const uint64_t start = next.cookie;
    for (const EntryPlus& plus : page.entries.items) {
      add_entry(session, file.handle, plus, files);
      next.cookie = plus.entry.cookie;
    }
    if (!eof && next.cookie == start) {
      session.fail("list", "the server's listing does not advance");
    }
    next.verifier = page.verifier;
  }
  std::ranges::sort(files, {}, &FileInfo::name);
  return files;
}

std::vector<std::string> list_exports(const Url& url, const AccessOptions& options) {
  return Session(url, options).exports();
}

}  // namespace rdmarpc::nfs3
