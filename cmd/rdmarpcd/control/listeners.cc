#include "cmd/rdmarpcd/control/listeners.h"

#include <algorithm>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "svc/inspection/inspector.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

/// Returns the URL that Server::listen() would, except that port 0 stays.
Url real_url(const std::string& url) {
  const svc::Resolved resolved = svc::resolve(url);
  const Address& address = resolved.addresses.front();
  return {std::string(resolved.transport.scheme()), address.host(), address.port(), {}};
}

}  // namespace

std::vector<Url> Listeners::urls() const {
  std::vector<Url> result(open_.size());
  std::ranges::transform(open_, result.begin(), &Entry::real);
  return result;
}

Url Listeners::add(const std::string& url, const ListenOptions& options) {
  Url real = server_.listen(url, options);
  open_.push_back({real, real});
  return real;
}

Url Listeners::remove(const std::string& url) {
  const Url real = real_url(url);
  const auto found = std::ranges::find(open_, real, &Entry::real);
  if (found == open_.end()) {
    throw InvalidArgument(fmt::format(
        "there is no listener on {}; give its URL as listed, with the port", escaped(url)));
  }
  close(*found);
  Url asked = found->asked;
  open_.erase(found);
  return asked;
}

void Listeners::close(const Entry& entry) {
  svc::Inspector(server_).stop_listening(entry.real.to_string());
}

void Listeners::reopen(const Entry& entry) {
  try {
    server_.listen(entry.real.to_string(), {.wait_for_address = true});
  } catch (const Error& error) {
    log(LogLevel::error, "lost a listener while undoing a change: {}", error.what());
    std::erase_if(open_, [&](const Entry& each) { return each.real == entry.real; });
  }
}

void Listeners::change_to(const std::vector<Url>& wanted, const ListenOptions& options) {
  std::vector<Entry> unwanted = open_;
  std::vector<Entry> next;
  std::vector<size_t> missing;
  for (const Url& url : wanted) {
    auto found = std::ranges::find(unwanted, url, &Entry::asked);
    next.push_back({url, found != unwanted.end() ? found->real : real_url(url.to_string())});
    found = std::ranges::find(unwanted, next.back().real, &Entry::real);
    if (found != unwanted.end()) {
      unwanted.erase(found);
    } else {
      missing.push_back(next.size() - 1);
    }
  }

  // An old listener closes last, unless a new one may need its port, as a wildcard does.
  const auto conflicting_listeners = std::ranges::partition(unwanted, [&](const Entry& old) {
    return std::ranges::none_of(
        missing, [&](size_t place) { return next[place].real.port == old.real.port; });
  });
  for (const Entry& entry : conflicting_listeners) {
    close(entry);
  }
  size_t opened = 0;
  try {
    for (; opened < missing.size(); ++opened) {
      Entry& entry = next[missing[opened]];
      entry.real = server_.listen(entry.real.to_string(), options);
    }
  } catch (const std::exception&) {
    while (opened > 0) {
      close(next[missing[--opened]]);
    }
    for (const Entry& entry : conflicting_listeners) {
      reopen(entry);
    }
    throw;
  }
  std::for_each(unwanted.begin(), conflicting_listeners.begin(),
                [&](const Entry& entry) { close(entry); });
  open_ = std::move(next);
}

}  // namespace rdmarpc::cmd
