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

  /// With their real addresses and ports.
  std::vector<Url> urls() const;

  /// It is known by its real URL, which is returned.
  Url add(const std::string& url, const ListenOptions& options);
  /// Returns the URL that asked for it.
  Url remove(const std::string& url);
  /// Those that stay are not touched. If one cannot be opened, all are as they were.
  void change_to(const std::vector<Url>& wanted, const ListenOptions& options);
  /// For when the server has closed them all.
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
