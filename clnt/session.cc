#include "rdmarpc/session.h"

#include "clnt/client_core.h"
#include "clnt/multipath.h"

namespace rdmarpc {
namespace {

std::vector<Path> split_paths(std::string_view urls) {
  std::vector<Path> paths;
  for (size_t start = 0; start <= urls.size();) {
    const size_t end = std::min(urls.find(',', start), urls.size());
    paths.push_back({std::string(urls.substr(start, end - start))});
    start = end + 1;
  }
  return paths;
}

// The xid is what tells a session's calls apart.
CallOptions without_xid(CallOptions options) {
  options.xid.reset();
  return options;
}

}  // namespace

struct Session::State {
  explicit State(SessionOptions options)
      : core(options.transport, options.credential,
             [this] { return started && multipath.has_calls(); }),
        multipath(core.shard(), std::move(options), std::random_device()()) {}

  ~State() {
    core.stop([this](std::function<void()> done) { multipath.close(std::move(done)); });
  }

  // Only the loop uses this.
  bool started = false;
  clnt::ClientCore core;
  clnt::Multipath multipath;
};

Session::Session(const std::vector<Path>& paths, SessionOptions options) {
  if (paths.empty()) {
    throw InvalidArgument("a session needs at least one path");
  }
  state_ = std::make_unique<State>(std::move(options));
  for (const Path& path : paths) {
    add_path(path);
  }
  std::optional<Error> error;
  state_->core.await([&](auto done) {
    state_->started = true;
    state_->multipath.await_start([&error, done](std::optional<Error> why) {
      error = std::move(why);
      done();
    });
  });
  if (error) {
    throw Error(*error);
  }
}

Session::Session(std::string_view urls, SessionOptions options)
    : Session(split_paths(urls), std::move(options)) {}

Session::~Session() { state_->core.creator().abandon_if_inherited(state_); }

uint64_t Session::add_path(const Path& path) {
  const svc::Resolved target = svc::resolve(path.url);
  return state_->core.run([&] { return state_->multipath.add_path(path, target); });
}

void Session::remove_path(uint64_t id) {
  state_->core.run([&] { state_->multipath.remove_path(id); });
}

std::vector<PathStatus> Session::paths() const {
  return state_->core.run([&] { return state_->multipath.paths(); });
}

void Session::add(Program program) { state_->core.add(std::move(program)); }

std::map<std::string, uint64_t> Session::counters() const { return state_->core.counters(); }

detail::CallPointer Session::run(const detail::CallSpec& spec, const CallOptions& options) const {
  return state_->core.call(state_->multipath, spec, without_xid(options));
}

void Session::start(const detail::CallSpec& spec, const CallOptions& options,
                    Completion done) const {
  state_->core.start(state_->multipath, spec, without_xid(options), std::move(done));
}

}  // namespace rdmarpc
