// Turns the owners and groups of version 4, which are text, into ids and back. Any thread may use
// it.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <shared_mutex>
#include <string>

namespace rdmarpc::nfs4 {

enum class IdKind { user, group };

class Owners {
 public:
  /// The arguments are as in nfs::Version4Options.
  Owners(std::string domain, bool gives_names);

  /// Whether id_of() asks this machine's user database, and so blocks.
  static bool is_name(const std::string& text) { return text.find('@') != std::string::npos; }
  /// Nothing if the text is no number, nor a known name in the server's domain.
  std::optional<uint32_t> id_of(IdKind kind, const std::string& text) const;

  /// Whether cache_name() should come before text_of().
  bool needs_name_lookup(IdKind kind, uint32_t id) const;
  /// It blocks.
  void cache_name(IdKind kind, uint32_t id);
  /// It does not block, and gives the number where it knows no name.
  std::string text_of(IdKind kind, uint32_t id) const;

 private:
  struct Name {
    std::string text;
    std::chrono::steady_clock::time_point expiry;
  };

  const std::string domain_;
  const bool gives_names_;
  mutable std::shared_mutex mutex_;
  std::map<std::pair<IdKind, uint32_t>, Name> names_;
};

}  // namespace rdmarpc::nfs4
