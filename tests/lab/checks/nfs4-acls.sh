# shellcheck shell=bash
# The ACLs of NFS version 4, as nfs4-acl-tools sees them, and the POSIX ACLs that they stand for.
# shellcheck source=tests/lab/locks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../locks.sh"
# shellcheck source=tests/lab/acls.sh
source "$(dirname "${BASH_SOURCE[0]}")/../acls.sh"

# stored NAME: the POSIX ACL on the server, on one line.
stored() { on_server getfacl -n -c -p -E "$EXPORT/$1" | xargs; }

shown() { "${AS_USER[@]}" nfs4_getfacl "mnt/$1" | sed '/^#/d' | xargs; }

# acls SETUP root|user
acls() {
  local owner=("${AS_USER[@]}") mode
  use_setup "$1"
  echo secret | tee "$EXPORT"/{given,denied,local,long} >/dev/null
  chmod 600 "$EXPORT"/{given,local,long}
  mkdir "$EXPORT"/{team,plain}
  serve_as "$2"
  mount_nfs mnt

  echo "An entry lets one more user in, and only the owner can add it."
  if user 1002 2002 nfs4_setfacl -a A::1002:r mnt/denied; then fail "another user set an ACL"; fi
  "${owner[@]}" nfs4_setfacl -a A::1002:r mnt/given
  expect_answer 'user::rw- user:1002:r-- group::--- mask::r-- other::---' stored given
  expect_answer secret user 1002 2002 cat mnt/given
  expect_error 'Permission denied' user 1003 2002 cat mnt/given
  expect_error 'Permission denied' user 1002 2002 truncate -s 0 mnt/given

  echo "A denial keeps one user out."
  "${owner[@]}" nfs4_setfacl -s A::OWNER@:rwa,D::1003:r,A::EVERYONE@:r mnt/denied
  expect_answer secret user 1002 2002 cat mnt/denied
  expect_error 'Permission denied' user 1003 2002 cat mnt/denied

  echo "A POSIX ACL is shown within its mask, and enforced."
  on_server setfacl -m g:2003:rw,m::r "$EXPORT/local"
  expect_answer 'A::OWNER@:rwatTcCy A:g:GROUP@:tcy A:g:2003:rtcy A::EVERYONE@:tcy' shown local
  expect_answer secret user 1003 2003 cat mnt/local

  echo "Inheritable entries become the default ACL. Version 4.1 cannot keep the umask from it."
  "${owner[@]}" nfs4_setfacl -a A:fdi:1002:rx mnt/team
  "${owner[@]}" sh -c 'umask 077; : >mnt/team/file; : >mnt/plain/file'
  if [[ $NFS_VERSION == 4.1 ]]; then mode=---; else mode=r--; fi
  expect_answer "user::rw- user:1002:r-x group::--- mask::$mode other::---" stored team/file
  expect_answer 'user::rw- group::--- other::---' stored plain/file

  echo "This ACL fits no inline message."
  printf '%s\n' A::OWNER@:rwatTcCy A::{5001..5300}:rtcy A:g:GROUP@:tcy A::EVERYONE@:tcy >entries
  "${owner[@]}" nfs4_setfacl -S entries mnt/long
  [[ $(stored long) == "user::rw- $(echo user:{5001..5300}:r--) group::--- mask::r-- other::---" ]]
  [[ $(shown long) == "$(xargs <entries)" ]]
  umount mnt
  stop_daemon
  expect_counter rdma_errors 0 0
  expect_counter connection_faults 0 0
}

check_version_4 acls 120 4.2-rxe-root acls
