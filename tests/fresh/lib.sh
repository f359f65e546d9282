# shellcheck shell=bash
# Throw-away Debian systems.
# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"

# Sets `root` to a minimal Debian 12 with the account `user`, who has sudo. It lies in the folder
# `roots`, which is removed on exit.
make_root() {
  ((EUID == 0)) || fail "making a system needs root; run it with sudo"
  scripts/install-packages fresh
  roots=$(mktemp -d /var/tmp/rdmarpc-fresh.XXXXXX)
  trap 'rm -rf --one-file-system "$roots"' EXIT
  root=$roots/debian
  heading "Making a minimal Debian 12"
  unshare --mount debootstrap --variant=minbase --include=sudo bookworm "$root" \
    "${RDMARPC_MIRROR:-http://deb.debian.org/debian}" >/dev/null
  # As Debian's installer and images do. Without it the lab gets a kernel with a faulty siw.
  echo "deb ${RDMARPC_SECURITY_MIRROR:-http://deb.debian.org/debian-security} bookworm-security main" \
    >>"$root/etc/apt/sources.list"
  cp /etc/hosts "$root/etc/"
  chroot "$root" useradd --create-home --shell /bin/bash user
  echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
}

# in_clone ROOT COMMAND...: runs each shell COMMAND there as `user`, in a new clone of HEAD.
in_clone() {
  local command
  git clone --quiet --no-hardlinks . "$1/home/user/rdmarpc"
  chroot "$1" chown -R user: /home/user
  for command in "${@:2}"; do
    heading "Fresh Debian: $command"
    SECONDS=0
    tests/fresh/enter "$1" runuser --login user --command "cd rdmarpc && $command" </dev/null ||
      fail "'$command' failed"
    echo "'$command' took $SECONDS s"
  done
}
