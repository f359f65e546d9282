// The path is rewritten at its first link or "..", and the search starts again, until it has none.
// Within an export, links are found through the back end, so the caller's rights apply.
#include "fs/exports/mount_path.h"

#include <filesystem>
#include <tuple>

#include "fs/exports/export_call.h"
#include "fs/paths.h"

namespace rdmarpc::fs {
namespace {

using PathNames = std::vector<std::string>;

constexpr int max_path_rewrites = 64;
/// MOUNT has no status that asks for a retry, so it waits until a look-up counts as failed.
constexpr std::chrono::seconds mount_lookup_patience{15};
/// The kernel's client tries again as soon as it has lost the connection.
constexpr std::chrono::seconds mount_retry_pause{1};
/// The storage domain of paths that are in no export.
constexpr uint64_t host_path_domain = UINT64_MAX;
constexpr std::string_view in_no_export = "no export for that client holds it";
constexpr std::string_view not_crossed =
    "it is in a nested file system that is not served to that client; export that, or add crossmnt";

/// Puts the target of a link in the place of `names[index]`. No name before that one is a link.
void follow_link(PathNames& names, size_t index, std::string_view target) {
  const auto link = names.begin() + static_cast<ptrdiff_t>(index);
  const PathNames inserted = names_in_path(target);
  const auto rest = names.erase(target.starts_with('/') ? names.begin() : link, link + 1);
  names.insert(rest, inserted.begin(), inserted.end());
}

/// Takes out the ".." at `index` with the name before it, which is no link.
void follow_dots(PathNames& names, size_t index) {
  const auto dots = names.begin() + static_cast<ptrdiff_t>(index);
  names.erase(index == 0 ? dots : dots - 1, dots + 1);
}

/// Returns false if the path has neither a link nor "..". It blocks.
bool rewrite_on_host(PathNames& names) {
  std::string path;
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index] == "..") {
      follow_dots(names, index);
      return true;
    }
    path += "/" + names[index];
    std::error_code error;
    if (const std::filesystem::path target = std::filesystem::read_symlink(path, error); !error) {
      follow_link(names, index, target.native());
      return true;
    }
  }
  return false;
}

class PathSearch {
 public:
  PathSearch(const ExportTable& exports, Call& call, std::string_view path)
      : table_(exports), exports_(exports.all()), call_(call), names_(names_in_path(path)) {}

  Task<MountedPath> run() {
    for (int rewrites = 0; rewrites <= max_path_rewrites; ++rewrites) {
      const std::optional<MountedPath> result = co_await step();
      if (result) {
        co_return *result;
      }
    }
    co_return MountedPath{.status = Errc::access_denied, .refusal = "it has too many links"};
  }

 private:
  struct Holder {
    std::shared_ptr<Export> exported;
    /// How many of the path's names lead to its root.
    size_t depth = 0;
    bool is_by_own_path = false;
  };

  /// The innermost comes first. Several exports may be of one directory.
  std::vector<Holder> holders() const {
    std::vector<Holder> found;
    for (const std::shared_ptr<Export>& each : exports_) {
      if (is_prefix(each->path_components(), names_)) {
        found.push_back({each, each->path_components().size(), true});
      } else if (is_prefix(each->resolved_path_components(), names_)) {
        found.push_back({each, each->resolved_path_components().size(), false});
      }
    }
    std::ranges::stable_sort(found, std::greater(), [&](const Holder& holder) {
      return std::tuple(holder.depth, holder.exported == last_, holder.is_by_own_path);
    });
    return found;
  }

  /// A client that no export admits must not make the server visit paths of its choice.
  bool may_visit_host_paths() const {
    return std::ranges::any_of(exports_, [&](const std::shared_ptr<Export>& each) {
      const Verdict verdict = each->clients().judge(call_.peer().address());
      return each->options().is_local_directory() &&
             (verdict.rule != nullptr || verdict.undecided != nullptr);
    });
  }

  // These three give nothing if they have rewritten the path.

  Task<std::optional<MountedPath>> step() {
    const std::vector<Holder> candidates = holders();
    for (const Holder& holder : candidates) {
      const Verdict verdict =
          co_await await_verdict(call_, *holder.exported, mount_lookup_patience);
      if (verdict.undecided != nullptr) {
        co_await call_.resume_on_shard();
        Task<> pause = call_.executor().sleep_for(mount_retry_pause, call_.stop_token());
        co_await pause;
        co_return MountedPath{.status = Errc::try_later, .is_transient = true};
      }
      if (verdict.rule != nullptr) {
        co_return co_await enter(holder);
      }
    }
    if (may_visit_host_paths()) {
      co_await call_.resume_on_worker(host_path_domain, IfAbandoned::cancel);
      if (rewrite_on_host(names_)) {
        co_return std::nullopt;
      }
    }
    co_return MountedPath{.status = Errc::access_denied, .refusal = in_no_export};
  }

  Task<std::optional<MountedPath>> enter(const Holder& holder) {
    last_ = holder.exported;
    // The search restarts from the export's resolved path, since the remaining names may lead into
    // another export, or through ".." to the real directory's parent.
    if (const PathNames& real = last_->resolved_path_components();
        holder.is_by_own_path && holder.depth < names_.size() && real != last_->path_components()) {
      names_.erase(names_.begin(), names_.begin() + static_cast<ptrdiff_t>(holder.depth));
      names_.insert(names_.begin(), real.begin(), real.end());
      co_return std::nullopt;
    }
    ExportCall files(call_);
    const Errc status = co_await files.enter_to_mount(table_, last_);
    if (failed(status)) {
      co_return MountedPath{.status = status, .refusal = files.refusal()};
    }
    co_return co_await descend(files, holder.depth);
  }

  Task<std::optional<MountedPath>> descend(ExportCall& files, size_t depth) {
    const auto failure = [](Errc status) {
      return MountedPath{.status = status, .is_transient = status == Errc::try_later};
    };
    FileRef directory{files.root()};
    const Errc status = co_await files.get_attributes(directory);
    if (failed(status)) {
      co_return failure(status);
    }
    for (size_t index = depth; index < names_.size(); ++index) {
      if (names_[index] == "..") {
        follow_dots(names_, index);
        co_return std::nullopt;
      }
      const Result<LookupResult> child = co_await files.lookup_to_mount(directory, names_[index]);
      if (!child) {
        co_return failure(child.error());
      }
      directory = {child->id};
      if (child->attributes.type == FileType::symlink) {
        const Result<std::string> target = co_await files.read_link(directory);
        if (!target) {
          co_return failure(target.error());
        }
        follow_link(names_, index, *target);
        co_return std::nullopt;
      }
      if (child->attributes.type != FileType::directory) {
        co_return failure(Errc::not_directory);
      }
      const Errc followed = co_await files.follow(*child);
      if (failed(followed)) {
        co_return MountedPath{.status = followed,
                              .is_transient = followed == Errc::try_later,
                              .refusal = followed == Errc::access_denied ? not_crossed : ""};
      }
    }
    co_return MountedPath{
        .handle = files.handle_of(directory.id),
        .is_anonymous = files.caller().guest && files.identity_source() == IdentitySource::none};
  }

  const ExportTable& table_;
  const std::vector<std::shared_ptr<Export>> exports_;
  Call& call_;
  PathNames names_;
  /// The export that the path was last found to be in.
  std::shared_ptr<Export> last_;
};

}  // namespace

Task<MountedPath> find_mounted_path(const ExportTable& exports, Call& call, std::string path) {
  if (path.find('\0') != std::string::npos) {
    co_return MountedPath{.status = Errc::access_denied, .refusal = in_no_export};
  }
  PathSearch search(exports, call, path);
  co_return co_await search.run();
}

}  // namespace rdmarpc::fs
