# shellcheck shell=bash
# The rules of an exports file, and the paths that can be mounted. See tests/lab/checks/compare.sh.
# A client that mounts 10.90.0.N comes from that address too, so the guest can be many hosts.

# Until the check ends, /etc/NAME holds the standard input.
replace_in_etc() {
  cat >"$WORK/etc-$1"
  touch "/etc/$1"
  mount --bind "$WORK/etc-$1" "/etc/$1"
  replaced+=("/etc/$1")
  trap 'umount "${replaced[@]}"' EXIT
}

add_hosts() {
  ip link add hosts0 up type dummy
  printf 'address add 10.90.0.%s/32 dev hosts0\n' 1 2 3 4 5 17 | ip -batch -
  add_device rxe hosts0 r1
  replace_in_etc nsswitch.conf < <(printf '%s: files\n' passwd group hosts netgroup services protocols rpc)
  replace_in_etc hosts <<HOSTS
127.0.0.1 localhost
10.90.0.1 single
10.90.0.2 n2 n2.cluster.test
10.90.0.3 member
10.90.0.17 n17.cluster.test
HOSTS
  replace_in_etc netgroup <<<$'staff (n2,,) inner\ninner (member,,)'
}

add_trees() {
  make_ext4 "$EXPORT.disk" 16M
  cd "$EXPORT.disk" || exit
  mkdir -p {order,defaults,'a b',twice,unlisted} tree/{v2/root,home/project,inner}
  chmod -R 777 .
  chown 1001 tree/home
  chmod 700 tree/home
  ln -s v2 tree/current
  ln -s "$PWD/tree/v2/root" tree/absolute
  ln -s inner tree/to-inner
  ln -s ../unlisted tree/out
  ln -s tree listed
  ln -s tree other
  cd "$WORK" || exit
  cat >>"$EXPORTS_FILE" <<EXPORTS
# Each anonuid shows which rule a host got.
$EXPORT.disk/order -rw,no_subtree_check *(anonuid=5) @staff(anonuid=4) \\
    *.cluster.test(anonuid=3) 10.90.0.16/255.255.255.240(anonuid=2) single(anonuid=1)
$EXPORT.disk/defaults single 10.90.0.2(rw,no_root_squash,async) 10.90.0.3(rw,all_squash,anonuid=7)

"$EXPORT.disk/a b" 10.90.0.0/24(rw,fsid=c673eb9e-1f4b-4a5e-9d3c-0123456789ab) 10.90.0.0/30(ro)
$EXPORT.disk/twice 10.90.0.4(rw) # 10.90.0.5(rw)
$EXPORT.disk/twice/ 10.90.0.2(ro,sec=sys)
$EXPORT.disk/listed 10.90.0.1(rw,fsid=root)
$EXPORT.disk/tree/inner 10.90.0.1(ro)
EXPORTS
}

# mount_as N PATH
mount_as() {
  mount --mkdir -t nfs "10.90.0.$1:$2" mnt \
    -o vers=3,proto=rdma,port=20049,mountproto=tcp,nolock,retry=0,noac
}

# outcome N PATH: what becomes of a file that the root of that host makes there.
outcome() {
  local error
  if ! error=$(mount_as "$1" "$EXPORT.disk/$2" 2>&1); then
    grep -oE 'access denied|No such file' <<<"$error" || echo "$error"
    return
  fi
  if error=$(: 2>&1 >"mnt/by-$1"); then
    stat -c 'uid %u' "$EXPORT.disk/$2/by-$1"
    rm "$EXPORT.disk/$2/by-$1"
  else
    echo "${error##*: }"
  fi
  umount mnt
}

prepare() {
  [[ -e /sys/class/net/hosts0 ]] || add_hosts
  add_trees
}

# The daemon chooses its own listeners here, as in docs/moving.md.
start_ours() { start_daemon --state-dir "$STATE" --exports-file "$EXPORTS_FILE"; }

cases() {
  local host path wanted got
  while IFS='|' read -r host path wanted; do
    got=$(outcome "$host" "$path")
    echo "10.90.0.$host in $path: $got"
    [[ $got == "$wanted" ]] || fail "10.90.0.$host in $path gets '$got', not '$wanted'"
  done <<CASES
1|order|uid 1
17|order|uid 2
2|order|uid 3
3|order|uid 4
4|order|uid 5
1|defaults|Read-only file system
2|defaults|uid 0
3|defaults|uid 7
4|defaults|access denied
2|a b|uid 65534
4|twice|uid 65534
2|twice|Read-only file system
5|twice|access denied
1|tree|uid 65534
1|other/v2|uid 65534
1|listed/current/root|uid 65534
1|tree/absolute|uid 65534
1|tree/home/project|uid 65534
1|listed/to-inner|Read-only file system
1|tree/out|access denied
1|tree/missing|No such file
1|missing|access denied
CASES

  echo data >"$EXPORT.disk/twice/file"
  mount_as 4 "$EXPORT.disk/twice"
  if is_refused mnt/file; then fail "an allowed client cannot read"; fi
  sed -i '/twice 10.90.0.4/d' "$EXPORTS_FILE"
  reload_server
  wait_until 30 is_refused mnt/file
  echo 'A revoked client gets an error.'
  umount --internal-only --no-canonicalize "$WORK/mnt"
}
