# shellcheck shell=bash
# What users do with ACLs. The cases print their results, for a check to compare.

# user UID GID COMMAND...
user() { setpriv "--reuid=$1" "--regid=$2" --clear-groups "${@:3}"; }

# attempt COMMAND...: prints what it says, and how it ends.
attempt() { "$@" 2>&1 && echo "ok: $*" || echo "failed: $*"; }

# acl_cases FOLDER
acl_cases() (
  local source=$WORK/acl-source
  if [[ ! -d $source ]]; then
    mkdir -p "$source/folder"
    echo secret >"$source/private"
    chmod 600 "$source/private"
    chown 1001:2001 "$source/private"
    setfacl -m u:1002:rw "$source/private"
    setfacl -m g:2003:rx,d:g:2003:rwx "$source/folder"
  fi
  mkdir -m 755 "$1/acls"
  cd "$1/acls" || exit
  cp -a "$source" by-cp
  rsync -aA "$source/" by-rsync

  attempt user 1002 2002 cat by-cp/private
  attempt user 1003 2001 cat by-cp/private
  attempt user 1002 2002 setfacl -m u:1003:r by-cp/private
  attempt user 1001 2001 setfacl -m m::r by-cp/private
  attempt user 1002 2002 truncate -s 0 by-cp/private

  # The umask counts only where there is no default ACL.
  mkdir -m 2770 team minimal plain
  setfacl -m u:1002:rwx,d:u:1002:rwx,d:g::rwx,d:o::- team
  setfacl -m d:u::rwx,d:g::rwx,d:o::rx minimal
  umask 077
  for folder in team minimal plain; do
    : >"$folder/file"
    (set -C && : >"$folder/exclusive")
  done
  mkdir {team,minimal,plain}/folder
  mkfifo team/fifo
  ln -s file team/link
  attempt user 1002 2002 touch team/file team/folder/by-member
  chmod 640 team/exclusive
  mkdir team/without-default team/stripped
  setfacl -k team/without-default
  setfacl -b team/stripped
  shopt -s globstar
  getfacl -n -P -- **
  stat -c '%A %n' -- **
)

# The longest ACLs fit no inline message. long_acl_cases FOLDER
long_acl_cases() {
  mkdir "$1/long"
  printf '%s\n' {u,d:u}:{5001..6020}:rx | setfacl -M - "$1/long"
  : >"$1/long/file"
  drop_caches
  getfacl -n -c -p "$1/long" "$1/long/file" | cksum
}
