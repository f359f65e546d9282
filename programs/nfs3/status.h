#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rdmarpc::nfs3 {

/// nfsstat3
enum class NfsStat : uint32_t {
  ok = 0,
  perm = 1,
  noent = 2,
  io = 5,
  nxio = 6,
  acces = 13,
  exist = 17,
  xdev = 18,
  nodev = 19,
  notdir = 20,
  isdir = 21,
  inval = 22,
  fbig = 27,
  nospc = 28,
  rofs = 30,
  mlink = 31,
  nametoolong = 63,
  notempty = 66,
  dquot = 69,
  stale = 70,
  remote = 71,
  badhandle = 10001,
  not_sync = 10002,
  bad_cookie = 10003,
  notsupp = 10004,
  toosmall = 10005,
  serverfault = 10006,
  badtype = 10007,
  jukebox = 10008,
};

constexpr bool failed(NfsStat status) { return status != NfsStat::ok; }

/// For people: "No such file or directory".
std::string status_text(NfsStat status);
/// As RFC 1813 has it, without the prefix: "NOENT".
std::string_view status_name(NfsStat status);

}  // namespace rdmarpc::nfs3
