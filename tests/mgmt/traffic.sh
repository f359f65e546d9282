#!/bin/bash
# What an operator sees of NFS: statistics by export, the busiest users and files, and alerts.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

monitoring=$(realpath "$(dirname "$0")/../../packaging/monitoring")

serve_two() {
  serve_share "$@" --export-with /ram backend=memory,size=1MiB,all_squash,insecure
}

of() { echo ".exports[] | select(.path == \"$1\")"; }

test_each_export_has_its_own_counts_and_a_missing_name_is_no_error() {
  serve_two "${with_metrics[@]}"
  head -c 300000 /dev/urandom >file
  expect 0 rdmarpc put file "${urls[0]}$share/a"
  expect 0 rdmarpc get "${urls[1]}$share/a" back
  expect 1 rdmarpc get "${urls[1]}$share/missing" none
  holds "$(of "$share") | .written_bytes == 300000 and .read_bytes == 300000 and .errors == {} and
    .calls > 4 and .latency_us.p99 > 0" stats
  holds "$(of /ram) | .calls == 0" stats
  ctl stats reset
  has out "^$share +[0-9]+ +293.* KiB +293.* KiB "
  holds "$(of "$share") | .calls == 0 and .read_bytes == 0" stats
  scrape
  same "$(metric "export_written_bytes_total{export=\"$share\"}")" 300000
  same "$(metric "export_latency_seconds_count{export=\"$share\"}")" \
    "$(metric "export_calls_total{export=\"$share\"}")"
  stop_daemon TERM
}

test_a_full_disk_is_counted_and_logged() {
  serve_two "${with_metrics[@]}"
  # The series must be there before the first error, or Prometheus sees no increase.
  scrape
  same "$(metric 'export_errors_total{export="/ram",status="NOSPC"}')" 0
  head -c 3000000 /dev/urandom >file
  expect 1 rdmarpc put file "${urls[0]}/ram/a"
  holds "$(of /ram) | .errors.NOSPC > 0" stats
  ctl stats
  has out '^/ram .* NOSPC [0-9]+$'
  has daemon.err 'warning: /ram has no space or quota left for uid [0-9]+ \(NOSPC\)'
  scrape
  (($(metric 'export_errors_total{export="/ram",status="NOSPC"}') > 0))
  stop_daemon TERM
}

test_top_shows_the_busiest_exports_users_and_files() {
  serve_two "${administered[@]}"
  head -c 3000000 /dev/urandom >"$share/hot"
  while rdmarpc get "${urls[0]}$share/hot" /dev/null 2>/dev/null; do :; done &
  local sample=(top --count 1 --interval 300ms)
  wait_until is ".exports[0].name == \"$share\" and .exports[0].bytes_per_second > 0 and
    (.users | length == 1) and .users[0].bytes_per_second > 0 and
    any(.files[]; .name == \"$share/hot\" and .bytes_per_second > 0)" "${sample[@]}"
  # shellcheck disable=SC2317 # wait_until calls it
  shows() { rdmarpcctl "${sample[@]}" --by "$1" >out && grep -Eq "$2" out; }
  wait_until shows file "^$share/hot "
  has out '^FILE +CALLS/S +BYTES/S$'
  wait_until shows user '^[0-9]+ +[0-9]'
  wait_until shows export "^$share "
  refuses 2 'client' 'file' rdmarpcctl top --by colour
  stop_daemon TERM
}

test_top_names_the_files_of_nested_file_systems() {
  unshare --mount true || skip 'it needs the right to mount'
  mkdir -p share/inner
  # shellcheck disable=SC2016 # The inner shell expands it.
  launcher=(unshare --mount sh -c 'mount -t tmpfs tmpfs share/inner && echo data >share/inner/hot &&
    exec "$@"' -)
  serve "${administered[@]}" --allow 127.0.0.1 --export-with share crossmnt
  while rdmarpc get "${urls[0]}$PWD/share/inner/hot" /dev/null 2>/dev/null; do :; done &
  wait_until is "any(.files[]; .name == \"$PWD/share/inner/hot\")" top --count 1 --interval 300ms
}

test_top_does_not_blame_root_for_a_call_that_fails_early() {
  local user=() uid=$EUID
  if ((EUID == 0)); then
    uid=1001 user=(setpriv --reuid 1001 --regid 1001 --clear-groups)
  fi
  mkdir -m 755 share
  # The user may have no way into the build directory.
  cp "$(command -v rdmarpc)" .
  serve "${administered[@]}" --allow 127.0.0.1 --export-with share ro,insecure
  while ! "${user[@]}" ./rdmarpc mkdir "${urls[1]}$PWD/share/new" 2>/dev/null; do :; done &
  wait_until is '.exports[0].errors.ROFS > 0' stats
  # So many calls make up a whole run of the client.
  wait_until is '.exports[0].calls_per_second > 20' top --count 1 --interval 500ms
  jq -e "[.users[].name] == [\"$uid\"]" json
}

test_the_alerts_and_the_dashboard_ask_for_what_there_is() {
  promtool check rules "$monitoring/alerts.yml"
  # Each of the dashboard's queries must parse as a rule does.
  jq '{groups: [{name: "dashboard", rules: [.panels[].targets[].expr |
    {record: "query", expr: gsub("\\$__rate_interval"; "1m")}] | to_entries |
    map(.value.record += "\(.key)" | .value)}]}' "$monitoring/dashboard.json" >queries.yml
  promtool check rules queries.yml

  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  serve_share "${with_metrics[@]}" --stuck-timeout 100ms --route 400000 tcp://127.0.0.1:9
  touch hang
  echo data >file
  rdmarpc put file "${urls[0]}$share/a" &
  wait_until is '.state == "degraded"' status
  scrape
  grep -ohE 'rdmarpc_[a-z_]+' "$monitoring"/* | sort -u >asked
  while read -r name; do has scraped "^${name}[ {]"; done <asked
  stop_daemon KILL 137
}

run_tests
