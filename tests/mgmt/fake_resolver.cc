// Preloaded into the daemon, so that no name is sent to a real resolver. It answers from the file
// "names" in the working directory, whose lines are
//     forward NAME ADDRESS
//     backward ADDRESS NAME [ALIAS]...
//     netgroup GROUP HOST...        with "any" for an empty host part
// While the file "resolver-fails" exists every look-up fails, and while "resolver-hangs" does, each
// makes the file "resolver-hung" and waits.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Words = std::vector<std::string>;

std::optional<Words> ask(const std::string& kind, const std::string& key) {
  while (access("resolver-hangs", F_OK) == 0) {
    mknod("resolver-hung", S_IFREG | 0644, 0);
    usleep(10'000);
  }
  if (access("resolver-fails", F_OK) == 0) {
    return std::nullopt;
  }
  std::ifstream file("names");
  for (std::string line; std::getline(file, line);) {
    std::istringstream stream(line);
    const Words words(std::istream_iterator<std::string>(stream), {});
    if (words.size() > 2 && words[0] == kind && words[1] == key) {
      return Words(words.begin() + 2, words.end());
    }
  }
  return Words();
}

thread_local Words members;
thread_local size_t next_member = 0;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** result) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  addrinfo numeric = hints != nullptr ? *hints : addrinfo{};
  numeric.ai_flags |= AI_NUMERICHOST;
  if (const int error = real(name, service, &numeric, result); error != EAI_NONAME) {
    return error;
  }
  const std::optional<Words> found = ask("forward", name);
  if (!found || found->empty()) {
    return found ? EAI_NONAME : EAI_AGAIN;
  }
  return real(found->front().c_str(), service, &numeric, result);
}

extern "C" int gethostbyaddr_r(const void* address, socklen_t /*size*/, int family, hostent* entry,
                               char* /*buffer*/, size_t /*room*/, hostent** result, int* error) {
  thread_local Words names;
  thread_local std::vector<char*> pointers;
  std::array<char, INET6_ADDRSTRLEN> text{};
  const std::optional<Words> found =
      ask("backward", inet_ntop(family, address, text.data(), text.size()));
  *result = nullptr;
  *error = found ? HOST_NOT_FOUND : TRY_AGAIN;
  if (found && !found->empty()) {
    names = *found;
    pointers.assign(names.size() + 1, nullptr);
    for (size_t index = 0; index < names.size(); ++index) {
      pointers[index] = names[index].data();
    }
    entry->h_name = pointers[0];
    entry->h_aliases = &pointers[1];
    entry->h_addr_list = &pointers.back();
    *result = entry;
  }
  return 0;
}

extern "C" int setnetgrent(const char* group) {
  members = ask("netgroup", group).value_or(Words());
  next_member = 0;
  return members.empty() ? 0 : 1;
}

extern "C" int getnetgrent_r(char** host, char** /*user*/, char** /*domain*/, char* /*buffer*/,
                             size_t /*room*/) {
  if (next_member == members.size()) {
    return 0;
  }
  std::string& member = members[next_member++];
  *host = member == "any" ? nullptr : member.data();
  return 1;
}

extern "C" void endnetgrent() {}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
