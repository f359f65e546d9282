# shellcheck shell=bash
# One exports file and one list of results, for the kernel's server and for ours.
# A client that mounts 10.89.0.N comes from that address too, so the guest can be many hosts.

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
  printf 'address add 10.89.0.%s/32 dev hosts0\n' 1 2 3 4 5 17 | ip -batch -
  add_device rxe hosts0
  modprobe -a rpcrdma nfsv3
  replace_in_etc nsswitch.conf < <(printf '%s: files\n' passwd group hosts netgroup services protocols rpc)
  replace_in_etc hosts <<HOSTS
127.0.0.1 localhost
10.89.0.1 single
10.89.0.2 n2 n2.cluster.test
10.89.0.3 member
10.89.0.17 n17.cluster.test
HOSTS
  replace_in_etc netgroup <<<$'staff (n2,,) inner\ninner (member,,)'
}

add_trees() {
  make_ext4 disk 16M
  mkdir -p disk/{order,defaults,'a b',twice,unlisted} disk/tree/{v2/root,home/project,inner}
  chmod -R 777 disk
  chown 1001 disk/tree/home
  chmod 700 disk/tree/home
  ln -s v2 disk/tree/current
  ln -s "$WORK/disk/tree/v2/root" disk/tree/absolute
  ln -s inner disk/tree/to-inner
  ln -s ../unlisted disk/tree/out
  ln -s tree disk/listed
  ln -s tree disk/other
  replace_in_etc exports <<EXPORTS
# Each anonuid shows which rule a host got.
$WORK/disk/order -rw,no_subtree_check *(anonuid=5) @staff(anonuid=4) \\
    *.cluster.test(anonuid=3) 10.89.0.16/255.255.255.240(anonuid=2) single(anonuid=1)
$WORK/disk/defaults single 10.89.0.2(rw,no_root_squash,async) 10.89.0.3(rw,all_squash,anonuid=7)

"$WORK/disk/a b" 10.89.0.0/24(rw,fsid=c673eb9e-1f4b-4a5e-9d3c-0123456789ab) 10.89.0.0/30(ro)
$WORK/disk/twice 10.89.0.4(rw) # 10.89.0.5(rw)
$WORK/disk/twice/ 10.89.0.2(ro,sec=sys)
$WORK/disk/listed 10.89.0.1(rw,fsid=root)
$WORK/disk/tree/inner 10.89.0.1(ro)
EXPORTS
}

# mount_as N PATH
mount_as() {
  mount --mkdir -t nfs "10.89.0.$1:$2" mnt \
    -o vers=3,proto=rdma,port=20049,mountproto=tcp,nolock,retry=0,noac
}

# outcome N PATH: what becomes of a file that the root of that host makes there.
outcome() {
  local error
  if ! error=$(mount_as "$1" "$WORK/disk/$2" 2>&1); then
    grep -oE 'access denied|No such file' <<<"$error" || echo "$error"
    return
  fi
  if error=$(: 2>&1 >"mnt/by-$1"); then
    stat -c 'uid %u' "disk/$2/by-$1"
    rm "disk/$2/by-$1"
  else
    echo "${error##*: }"
  fi
  umount mnt
}

# is_refused FILE: a hang would outlast the timeout, whose status is another.
is_refused() {
  local status=0
  timeout -s KILL 20 dd if="$1" iflag=direct of=/dev/null status=none || status=$?
  ((status <= 1)) || fail "a revoked client hangs"
  ((status == 1))
}

serve_exports_file() { start_daemon --state-dir "$STATE" --exports-file /etc/exports; }

exports_cases() {
  local host path wanted got failures=0
  add_hosts
  add_trees
  if [[ $1 == kernel ]]; then
    start_kernel_server "$WORK/disk/order"
    exportfs -r
  else
    start_rpcbind
    serve_exports_file
  fi
  while IFS='|' read -r host path wanted; do
    got=$(outcome "$host" "$path")
    echo "10.89.0.$host in $path: $got"
    [[ $got == "$wanted" ]] || ((++failures))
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
  ((failures == 0)) || fail "$failures of those differ from the list"

  echo data >disk/twice/file
  mount_as 4 "$WORK/disk/twice"
  if is_refused mnt/file; then fail "an allowed client cannot read"; fi
  echo "$WORK/disk/twice 10.89.0.2(ro)" >/etc/exports
  if [[ $1 == kernel ]]; then exportfs -r; else kill -HUP "$DAEMON_PID"; fi
  wait_until 30 is_refused mnt/file
  if [[ $1 == ours ]]; then
    stop_daemon
    serve_exports_file
    is_refused mnt/file
    umount mnt
    stop_daemon
  fi
}

# With default listeners, which a reload chooses anew.
revoked_without_an_exports_file() {
  use_setup rxe
  echo data >"$EXPORT/file"
  printf '%s\n' "allow = '$GUEST_IP'" "export = '$EXPORT'" >d.toml
  start_daemon --config d.toml --state-dir "$STATE" --no-rpcbind
  mount_nfs mnt noac
  if is_refused mnt/file; then fail "an allowed client cannot read"; fi
  printf '%s\n' "allow = '127.0.0.1'" "export = '$EXPORT'" >d.toml
  kill -HUP "$DAEMON_PID"
  wait_until 30 logged reloaded
  is_refused mnt/file
  printf '%s\n' "allow = '$GUEST_IP'" "export = '$EXPORT'" >d.toml
  kill -HUP "$DAEMON_PID"
  wait_until 30 grep -qs data mnt/file
  umount mnt
  stop_daemon
}

check nfs-exports-kernel 180 exports_cases kernel
check nfs-exports-ours 180 exports_cases ours
check nfs-exports-revoked 90 revoked_without_an_exports_file
