#include "cmd/rdmarpcd/sections/version4.h"

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

/// An owner has at most 255 bytes, so this leaves room for the name before the '@'.
constexpr size_t max_domain_size = 200;

struct IdDomain {
  std::string placeholder = "DOMAIN";

  static void parse(std::string_view text, std::string& value) {
    if (text.size() > max_domain_size) {
      throw InvalidArgument(
          fmt::format("it is too long; write a domain of at most {} bytes", max_domain_size));
    }
    if (text.find_first_of("@ ") != text.npos || escaped(text) != text) {
      throw InvalidArgument(fmt::format(
          "'{}' is not a domain; write only what follows the @, like example.org", escaped(text)));
    }
    Text::parse(text, value);
  }
  static std::string print(const std::string& value) { return value; }
};

}  // namespace

KeyGroup Version4Section::key_group() {
  return {"NFS version 4",
          {setting("id-domain", version4.id_domain, IdDomain{},
                   "The domain of owners that are written NAME@DOMAIN"),
           setting("named-owners", version4.named_owners,
                   "Tell clients the names of owners, not their numbers")}};
}

}  // namespace rdmarpc::cmd
