# shellcheck shell=bash
# The kernel's NFS client on exports whose file systems have unusual ways.

as_1000() { setpriv --reuid=1000 --regid=1000 --clear-groups "$@"; }

# The shell takes no notice of an error at close, so the open must be what fails.
append_only() {
  use_setup siw
  make_ext4 "$EXPORT" 8M
  mkdir "$EXPORT/logs"
  echo first | tee "$EXPORT"/{log,fixed,later} >/dev/null
  chattr +a "$EXPORT"/{log,logs}
  chattr +i "$EXPORT/fixed"
  serve --no-root-squash
  mount_nfs mnt
  echo second >>mnt/later
  chattr +a "$EXPORT/later"
  for name in log fixed later; do
    if (echo lost >>"mnt/$name"); then fail "appending to $name seemed to work"; fi
  done
  [[ $(cat "$EXPORT"/{log,fixed,later}) == $'first\nfirst\nfirst\nsecond' ]] || fail "a file changed"
  echo kept >mnt/logs/new
  if rm -f mnt/logs/new; then fail "a name left an append-only directory"; fi
  [[ $(<"$EXPORT/logs/new") == kept ]] || fail "an append-only directory took no new file"
}

# With noclobber the shell opens with O_EXCL, which is a CREATE and then a SETATTR.
fixed_owner() {
  use_setup siw
  load_modules fuse loop
  mkdir -m 777 below
  case $1 in
    ntfs)
      truncate -s 8M disk
      mkntfs -F -Q disk >/dev/null 2>&1
      ntfs-3g -o allow_other disk "$EXPORT"
      ;;
    bindfs) bindfs --force-user=77 --force-group=77 below "$EXPORT" ;;
  esac
  serve
  mount_nfs mnt
  as_1000 bash -ec 'umask 022; mkdir mnt/directory; echo one >mnt/plain; set -C; echo two >mnt/only'
  [[ $(cat "$EXPORT"/{plain,only}) == $'one\ntwo' ]] || fail "the new files are not as written"
  [[ $(stat -c %a "$EXPORT/only") == $(stat -c %a "$EXPORT/plain") ]] || fail "their modes differ"
}

server_has_closed_all() { [[ $(readlink "/proc/$DAEMON_PID/fd/"*) != *"$EXPORT/"* ]]; }

# A process keeps a directory and a file open while the server's kernel forgets them.
eviction() {
  use_setup siw
  modprobe fuse
  make_ext4 below 8M
  mkdir -p below/directory upper work
  echo lower >below/directory/file
  case $1 in
    bindfs) bindfs below "$EXPORT" ;;
    overlay) mount -t overlay -o xino=off,lowerdir=below,upperdir=upper,workdir=work none "$EXPORT" ;;
  esac
  serve --no-root-squash
  mount_nfs mnt noac
  exec 5<mnt/directory 6>>mnt/directory/file
  echo before >&6
  wait_until 20 server_has_closed_all
  drop_caches
  echo after >&6
  [[ $(cat /proc/self/fd/5/file) == $'lower\nbefore\nafter' ]] || fail "the file is not as written"
  exec 5<&- 6>&-
}

check nfs-append-only 90 append_only
check nfs-fixed-owner-ntfs 90 fixed_owner ntfs
check nfs-fixed-owner-bindfs 90 fixed_owner bindfs
check nfs-eviction-bindfs 90 eviction bindfs
check nfs-eviction-overlay 90 eviction overlay
