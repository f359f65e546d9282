#!/bin/bash
# Exports files, rules for single hosts, and names. Each client has a loopback address of its own.
# shellcheck disable=SC2119 # start needs no options here
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

launcher=(env "LD_PRELOAD=$build/tests/mgmt/libfake_resolver.so")

# serve_table CLIENTS: exports $share to them, through the file "exports".
serve_table() {
  share=$PWD/share
  mkdir -m 777 share
  echo "$share $1" >exports
  serve "${administered[@]}" --exports-file exports
}

# rights N...: prints rw, ro, refused or waits for each client 127.0.0.N.
rights() {
  local host said=()
  echo data >file
  for host; do
    if rdmarpc put --source "127.0.0.$host" --timeout "${patience:-20s}" file "${urls[1]}$share" 2>err; then
      said+=(rw)
      rm share/file
    elif grep -qi 'read-only' err; then
      said+=(ro)
    elif grep -q refuses err; then
      said+=(refused)
    elif grep -Eq 'time|closed|lost' err; then
      said+=(waits)
    else
      said+=("$(<err)")
    fi
  done
  echo "${said[*]}"
}

# have RIGHTS N...
have() { [[ $(rights "${@:2}") == "$1" ]]; }

test_check_prints_the_rules_in_the_order_tried() {
  mkdir a 'b c' exports.d
  printf '%s\n' "$PWD/a -rw *(ro,all_squash) @staff(crossmnt,nohide) \\" ' 192.0.2.0/255.255.255.0(fsid=root)' >exports
  echo "$PWD/a Node10" >exports.d/10.exports
  printf '%s\n' "$PWD/a node9" "\"$PWD/b c\" *.example.org(insecure)" >exports.d/9.exports
  echo mistake | tee exports.d/.hidden.exports >exports.d/old.exports.bak
  expect 0 rdmarpcd --check --state-dir state --exports-file exports --deny 192.0.2.9
  lacks err .
  diff - <(sed 's/,root_squash//' out | tr -s ' ') <<RULES
$PWD/a (fsid=0)
 192.0.2.9 denied
 node9 ro,secure,hide
 node10 ro,secure,hide
 192.0.2.0/24 rw,secure,hide
 @staff rw,secure,crossmnt
 * ro,all_squash,secure,hide
$PWD/b c
 192.0.2.9 denied
 *.example.org ro,insecure,hide
ok
RULES
  mv out unnamed
  expect 0 rdmarpcd --check --state-dir state --exports-file exports --deny 192.0.2.9 \
    --exports-file "$PWD/exports.d/" --exports-file exports.d/9.exports
  lacks err .
  diff unnamed out
}

# docs/moving.md gives this in place of `exportfs -o` and `exportfs -u`.
test_a_file_in_the_folder_adds_a_host_and_leaves_the_others() {
  serve_table '127.0.0.2(all_squash)'
  mkdir exports.d
  echo "$share 127.0.0.3(rw,all_squash)" >exports.d/new.exports
  ctl config reload
  same "$(rights 2 3)" 'ro rw'
  rm exports.d/new.exports
  ctl config reload
  same "$(rights 2 3)" 'ro refused'
}

test_a_host_with_a_rule_by_address_waits_for_a_name_that_grants_less() {
  echo 'forward node1 127.0.0.2' >names
  touch resolver-hangs resolver-fails
  serve_table '-all_squash node1(ro) 127.0.0.2(rw)'
  same "$(patience=300ms rights 2)" waits
  rm resolver-hangs
  wait_until grep -q 'cannot look up the host node1' daemon.err
  same "$(rights 2)" waits
  rm resolver-fails
  ctl config reload
  wait_until have ro 2
}

test_crossmnt_judges_the_file_system_that_it_has_opened() {
  unshare --mount true || skip 'it needs the right to mount'
  mkdir -p share/swapped
  # shellcheck disable=SC2016 # The inner shell expands it.
  launcher=(unshare --mount sh -c 'mount -t hugetlbfs none share/swapped && touch share/swapped/file &&
    exec "$@"' - env "LD_PRELOAD=$build/tests/mgmt/libswapped_path.so")
  serve --allow 127.0.0.1 --export-with share crossmnt
  expect 0 rdmarpc ls "${urls[1]}$PWD/share/swapped"
  lacks out .
  has daemon.err 'swapped is shown as an empty directory: .*not for crossmnt'
}

test_mistakes_name_their_file_and_line() {
  local check=(rdmarpcd --check --state-dir state --exports-file exports)
  mkdir a b
  refuses 1 'cannot read exports: No such' --exports-file "${check[@]}"
  printf '%s\n' "$PWD/a *" "$PWD/b *(rw,nordirplus)" >exports
  refuses 2 "exports:2: 'nordirplus'" 'mount option' "${check[@]}"
  printf '%s\n' "$PWD/a *" "$PWD/missing *" >exports
  refuses 1 'exports:2: .*missing: No such' 'name a directory' "${check[@]}" --export-with b allow=::1
  printf '%s\n' "$PWD/a *(fsid=1)" "$PWD/b *(fsid=1)" >exports
  refuses 2 'exports:2: .*both have fsid 1' 'its own' "${check[@]}"
  refuses 2 'over 4 MiB' split rdmarpcd --check --exports-file /dev/zero
}

test_each_form_of_client_gets_its_own_options() {
  cat >names <<NAMES
forward single 127.0.0.2
backward 127.0.0.3 N3 n3.example.org
forward N3 127.0.0.3
forward n3.example.org 127.0.0.3
backward 127.0.0.4 liar.example.org
forward liar.example.org 127.0.0.99
backward 127.0.0.5 member.other.org
forward member.other.org 127.0.0.5
forward member 127.0.0.5
backward 127.0.0.6 member.hostile.org
forward member.hostile.org 127.0.0.6
netgroup staff any member n3 127.0.0.7
NAMES
  serve_table '-all_squash @staff(rw) *.EXAMPLE.org 127.0.0.8/255.255.255.252 single(rw) 127.0.0.9(rw) gone(rw)'
  same "$(rights 2 3 4 5 6 7 8 9 12)" 'rw ro refused rw refused rw ro rw refused'
  has daemon.err 'liar.example.org of 127.0.0.4 does not lead back'
  has daemon.err 'host gone is unknown'

  sed -i 's/single 127.0.0.2/single 127.0.0.12/; s/any member/any/' names
  ctl config reload
  wait_until have 'refused refused rw' 2 5 12
}

test_a_hung_resolver_holds_up_only_hosts_that_need_it() {
  printf '%s\n' 'backward 127.0.0.3 n3.example.org' 'forward n3.example.org 127.0.0.3' >names
  touch resolver-hangs
  serve_table '-all_squash named(rw) 127.0.0.2 127.0.0.8/30(rw) *.example.org(rw) @staff'
  # More than there are workers.
  for host in {20..40}; do
    rdmarpc ls --source "127.0.0.$host" "${urls[1]}$share" &>/dev/null &
  done
  rdmarpc ls --source 127.0.0.3 "${urls[1]}$share" &
  waiting=$!
  wait_until is '.calls | length >= 22' calls --limit 30
  same "$(patience=5s rights 2 8)" 'ro rw'
  is_running "$waiting"
  rm resolver-hangs
  ends_with 0 "$waiting"
}

test_a_failing_resolver_takes_nothing_away_and_gives_nothing() {
  printf '%s\n' 'forward known 127.0.0.2' >names
  serve_table '-all_squash known(rw) 127.0.0.0/24'
  same "$(rights 2 3)" 'rw ro'
  touch resolver-fails
  echo "$share -all_squash known(rw) new(rw) 127.0.0.0/24" >exports
  ctl config reload
  wait_until grep -q 'cannot look up the host known' daemon.err
  same "$(rights 2 3)" 'rw ro'
  echo "$share -all_squash known(rw) guest 127.0.0.0/24(rw)" >exports
  ctl config reload
  same "$(rights 2 3)" 'rw waits'
  has daemon.err "127.0.0.3 must wait .* among 'guest'"
  echo "$share -all_squash,rw guest 127.0.0.0/24(insecure_rdma)" >exports
  ctl config reload
  same "$(rights 3)" waits
  rm resolver-fails
  ctl config reload
  wait_until have rw 3
}

test_a_reload_reads_the_files_again() {
  mkdir -m 777 share
  mkdir folder etc
  share=$PWD/share
  write "$free_ports" 'exports-file = "folder"'
  start
  holds '.exports == []' exports
  echo "$share 127.0.0.2(rw,all_squash) 127.0.0.3" >folder/a.exports
  kill -HUP "$daemon"
  wait_until is '.exports != []' exports
  same "$(rights 2 3 4)" 'rw ro refused'
  echo "$share 127.0.0.4(nordirplus)" >folder/b.exports
  refuses 2 "b.exports:1: 'nordirplus'" mount rdmarpcctl config reload
  same "$(rights 2 3 4)" 'rw ro refused'
  rm folder/b.exports
  echo "$share 127.0.0.3(rw,all_squash)" >folder/a.exports
  ctl config reload
  same "$(cat out)" 'changed: export'
  same "$(rights 2 3)" 'refused rw'
  refuses 2 exports-file 'in the file' rdmarpcctl config set exports-file etc
}

test_one_host_of_a_network_is_denied_or_given_more() {
  mkdir -m 777 share
  share=$PWD/share
  write "$free_ports" 'deny = "127.0.0.5"' '[[export]]' 'path = "share"' \
    'options = ["ro", "all_squash", "allow=127.0.0.0/24", "client=127.0.0.2(rw)", "deny=127.0.0.3"]'
  start
  same "$(rights 2 3 4 5)" 'rw refused ro refused'
  refuses 1 'only part' 'config set deny 127.0.0.4' rdmarpcctl allow remove 127.0.0.4
  ctl config set deny 127.0.0.4
  same "$(rights 4 5)" 'refused ro'
  refuses 1 AUTH_BADCRED . rdmarpc ping --source 127.0.0.4 "${urls[0]}"
}

test_an_export_changes_in_place() {
  serve "${administered[@]}" --allow 127.0.0.0/24 --export-with /ram all_squash,backend=memory,size=99M
  head -c 32M /dev/urandom >original
  rdmarpc put original "${urls[0]}/ram/file"
  mkfifo pipe
  rdmarpc get "${urls[0]}/ram/file" /dev/stdout >pipe &
  getter=$!
  exec 3<pipe
  head -c 1M <&3 >copy
  ctl exports change /ram ro,all_squash,deny=127.0.0.2
  has out '^exporting /ram with ro,.*backend=memory,size=99MiB,.*deny=127.0.0.2$'
  cat <&3 >>copy
  ends_with 0 "$getter"
  cmp original copy
  share=/ram
  same "$(rights 1 2)" 'ro refused'
  refuses 1 'in place' 'add it again' rdmarpcctl exports change /ram fsid=3
  refuses 1 'not exported' exports rdmarpcctl exports change /other ro
  refuses 2 contradicts client= rdmarpcctl exports change /ram ro,rw
}

test_a_revoked_host_is_answered_and_a_stranger_is_not() {
  serve_share "${administered[@]}" --allow 127.0.0.2
  ctl allow remove 127.0.0.2
  for url in "${urls[@]}"; do
    refuses 1 AUTH_BADCRED . rdmarpc ping --source 127.0.0.2 "$url"
    refuses 1 'refuses this host' allow rdmarpc ls --source 127.0.0.2 "$url$share"
    expect 1 rdmarpc ping --source 127.0.0.3 "$url"
    lacks err AUTH_BADCRED
  done
  ctl events
  has out 'refused .*127.0.0.2.*not on the allow list'
}

run_tests
