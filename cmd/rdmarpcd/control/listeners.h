#pragma once

#include <string>
#include <vector>

#include "rdmarpc/server.h"

namespace rdmarpc::cmd {

/// A server's listeners, in the order asked for. It knows each by the URL that asked for it, which
/// may have a host name or port 0. Every function that changes them throws Error.
class Listeners {
 public:
  explicit Listeners(Server& server) : server_(server) {}

  /// Returns the URLs with their real addresses and ports.
  std::vector<Url> urls() const;

  /// Returns the new listener's real URL, by which it is known from now on.
  Url add(const std::string& url, const ListenOptions& options);
  /// Takes the listener's real URL, and returns the URL that it was requested with.
  Url remove(const std::string& url);
  /// Leaves alone the listeners that stay. If one cannot be opened, all are as they were.
  void change_to(const std::vector<Url>& wanted, const ListenOptions& options);
  /// Empties the list, after the server has closed all listeners itself.
  void forget() { open_.clear(); }

 private:
  struct Entry {
    Url asked;
    Url real;
  };

  void close(const Entry& entry);
  void reopen(const Entry& entry);

  Server& server_;
  std::vector<Entry> open_;
};

}  // namespace rdmarpc::cmd
