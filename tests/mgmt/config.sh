#!/bin/bash
# The configuration file, reloading it, and systemd.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

sample=$source_root/packaging/rdmarpcd.toml

# setting KEY VALUE ORIGIN
setting() {
  same "$(value ".settings[] | select(.key == \"$1\") | .value + \" from \" + .origin" config)" \
    "$2 from $3"
}

state() { rdmarpcctl config && rdmarpcctl listeners && rdmarpcctl exports && rdmarpcctl allow; }

test_flags_win_and_each_value_has_its_origin() {
  ((EUID == 0)) || skip "it needs root"
  mkdir a b
  write "$free_ports" 'credits = 24' 'pool-budget = "64M"' 'allow = ["127.0.0.1", "::1"]' \
    'completion-vectors = [0, 1, "4-5"]' 'stall-timeout = "1.5 min"' 'root-squash = false' \
    '[[export]]' 'path = "a"' '[[export]]' 'path = "b"' 'options = ["ro", "allow=127.0.0.9"]'
  start --credits 5 --credits 32 --allow 127.0.0.2
  setting credits 32 'command line'
  setting allow 127.0.0.2/32 'command line'
  setting pool-budget 64MiB d.toml:6
  setting completion-vectors 0-1,4-5 d.toml:8
  setting stall-timeout 90s d.toml:9
  setting accept-backlog 4096 default
  holds '.pool.budget_bytes == 64 * 1048576' status
  holds '[.exports[].options] ==
    ["rw,no_root_squash,secure,allow=127.0.0.2/32", "ro,no_root_squash,secure,allow=127.0.0.9/32"]' exports
  ctl config show
  has out '^root-squash +yes +d.toml:10 +false$'
  has out '^credits +no +command line +32$'
}

test_a_switch_wins_either_way() {
  mkdir a
  write "$free_ports" 'allow = "127.0.0.1"' 'export = "a"' 'root-squash = false' 'read-only = true'
  start --root-squash --no-read-only
  setting root-squash true 'command line'
  setting read-only false 'command line'
  refuses 2 both 'leave one out' rdmarpcd --check --read-only --no-read-only
}

test_relative_paths_start_at_the_file() {
  etc='données (copy 2)'
  mkdir -p "$etc/share"
  write "$free_ports" 'allow = "127.0.0.1"' 'export = ["share"]'
  mv d.toml "$etc/D.TOML"
  start --config "$etc/D.TOML"
  holds ".exports[0].path == \"$PWD/$etc/share\"" --admin "unix:$etc/admin.sock" exports
  [[ -d $etc/state ]]
}

# mistake STATUS LINE CAUSE FIX TEXT...
mistake() {
  write "${@:5}"
  refuses "$1" "^rdmarpcd: d.toml:$2: .*$3" "$4" rdmarpcd --config d.toml --check
}

test_mistakes_have_their_line_and_the_nearest_name() {
  mkdir a
  mistake 2 5 "unknown key 'pool_budget'" "nearest is 'pool-budget'" '' 'pool_budget = 1' 'a = 1'
  mistake 2 4 "'exports'" "nearest is 'export'" '[[exports]]'
  mistake 2 4 "'no-root-squash'" 'set root-squash to false' 'no-root-squash = true'
  mistake 2 4 "log-level: 'warn'" "'warning' is nearest" 'log-level = "warn"'
  mistake 2 4 "pool-budget: 'lots'" 64K 'pool-budget = "lots"'
  mistake 2 4 '' quotes 'pool-budget = 64MiB'
  mistake 2 4 "stall-timeout: '30'" 30s 'stall-timeout = 30'
  mistake 2 4 "credits: '1.5'" whole 'credits = 1.5'
  mistake 2 4 "credits: '-1'" whole 'credits = -1'
  mistake 2 4 'credits: .*type' 'one N' 'credits = [1, 2]'
  mistake 2 4 read-only 'true or false' 'read-only = "false"'
  mistake 2 4 'admin-ca: .*NUL' 'leave it out' 'admin-ca = "a\u0000b"'
  mistake 2 5 credits 'each key once' 'credits = 1' 'credits = 2'
  mistake 2 6 "allow: .*host" 192.0.2.0/24 'allow = [' '"::1",' '"host",' ']'
  mistake 2 4 '' 'as UTF-8' $'# caf\xe9 au lait'
  mistake 2 4 '' 'key = value' '[[['
  mistake 2 4 'u00A0' 'key = value' $'credits\xc2\xa0= 1'
  mistake 2 4 "after '.r'" 'key = value' $'# An old Mac\rcredits = 1'
  mistake 2 4 "saw '\`'" 'key = value' '```toml'
  mistake 2 4 "log-level: ''" 'one of' 'log-level = ""'
  mistake 2 4 "'INFO'" "'info' is nearest" 'log-level = "INFO"'
  mistake 2 5 "'paht'" "nearest is 'path'" '[[export]]' 'paht = "a"'
  mistake 2 4 "lacks 'path'" add '[[export]]' 'options = "ro"'
  mistake 2 6 "'al_squash'" "'all_squash' is nearest" '[[export]]' 'path = "a"' 'options = "al_squash"'
  mistake 2 6 "'credits'" 'above the first table' '[[export]]' 'path = "a"' 'credits = 1'
  for line in 'allow = ["::1"]' 'read-only = false' 'root-squash = false'; do
    mistake 2 6 'every export' 'alone, write options = "' '[[export]]' 'path = "a"' "$line"
  done
  route=('[[route]]' 'upstream = "tcp://127.0.0.1:1"')
  mistake 2 4 'route: .*not a table' 'write it as' 'route = "nfs"'
  mistake 2 6 "route: 'nfs4'" 'its number' "${route[@]}" 'program = "nfs4"'
  mistake 2 7 'more than one version' 'of its own' "${route[@]}" 'program = "nfs/3"' 'version = 4'
  # These show only in the whole.
  mistake 2 4 "listen: .*udp" 'rdma\+tcp' 'listen = ["udp://127.0.0.1",' '"udp://127.0.0.2"]'
  for url in tcp://127.0.0.1:5 rdma+tcp://127.0.0.1:5 tcp://0.0.0.0:5; do
    mistake 2 5 'listen: .*in use' 'another port' 'listen = ["tcp://127.0.0.1:5",' "\"$url\"]"
  done
  mistake 2 4 'metrics: .*in use' 'another port' 'metrics = "127.0.0.1:2049"'
  mistake 1 4 'cpus: ' 1023 'cpus = "1023"'
  echo 'admin = "unix:absent/a.sock"' >d.toml
  refuses 1 'd.toml:1: admin: .*No such' folder rdmarpcd --config d.toml --check
  write 'listen = ["tcp://127.0.0.1:5", "tcp://127.0.0.2:5", "rdma://127.0.0.1:5"]'
  expect 0 rdmarpcd --config d.toml --check
  mistake 2 5 'credits: ' '1 to 4096' 'workers = 2' 'credits = 0' 'shards = 1'
  mistake 2 4 'pool-low-watermark: ' '0 to 75' 'pool-low-watermark = 80'
  mistake 2 4 'metrics: ' HOST:PORT 'metrics = 9749'
  mistake 2 5 "listen: .*udp" 'rdma\+tcp' 'listen = ["tcp://127.0.0.1",' '"udp://127.0.0.1"]'
  mistake 1 6 'absent.*No such' 'name a directory' 'allow = "::1"' 'export = ["a",' '"absent"]'
  mistake 2 6 twice once 'allow = "::1"' 'export = ["a",' '"a/"]'

  refuses 1 'absent.*No such' --config rdmarpcd --config absent --check
  refuses 1 'Is a directory' --config rdmarpcd --config a --check
  refuses 2 'over 1 MiB' TOML rdmarpcd --config /dev/zero --check
  iconv -t UTF-16 "$sample" >d.toml
  refuses 2 'd.toml:1: ' 'as UTF-8' rdmarpcd --config d.toml --check
  [[ ! -e state && ! -e admin.sock ]]
}

# Each is a filter, from the sample to the same settings saved or typed another way.
# shellcheck disable=SC2016 # They are evaluated later.
variants=(
  'sed "s/$/\r/"'
  'printf "\xef\xbb\xbf"; cat'
  'printf "\xef\xbb\xbf"; sed "/^#/d; /^$/d; s/$/\r/"'
  'sed "1~2s/$/\r/"'
  'printf %s "$(sed "/^#/d")"'
  'cat; printf "\n\n \n"'
  'sed "s/$/ \t/"'
  'sed "s/^/\t/; s/ = /\t=\t/"'
  'sed "s/ = /=/"'
  'sed "s/$/ # données Дана 数据 ✅/"'
  "tr '\"' \"'\""
  'sed "s/256MiB/256 mb/; s/30s/0.5min/; s/= 128/= \"128\"/"'
  'sed "s/\"256MiB\"/268_435_456/; s/\"ro,all_squash\"/[\"ro\", \"all_squash\"]/"'
)

test_the_sample_saved_in_other_ways_gives_the_same_settings() {
  mkdir share
  # Its listeners and its export would be this machine's real ones.
  sed -E 's|"/srv"|"share"|; s/:2004?9"|:2049"/:0"/' "$sample" >plain
  cp plain d.toml
  start --admin "$RDMARPC_ADMIN" --no-rpcbind --state-dir state --shards 1
  settings() { value '.settings[] | [.key, .value, (.origin | sub(":.*"; ""))] | @tsv' config; }
  settings >wanted
  has wanted $'^export\tshare\\(ro,all_squash\\)\td.toml$'
  for variant in "${variants[@]}"; do
    (eval "$variant") <plain >d.toml
    ! cmp -s plain d.toml || die "no change from: $variant"
    ctl config reload
    same "$variant: $(cat out)" "$variant: nothing changed"
    settings | diff wanted -
  done
}

test_the_manual_has_every_key_and_a_good_example() {
  page=$source_root/man/rdmarpcd.toml.5.scd
  write "$free_ports"
  start
  # keys SECTION
  keys() { sed -n "/^# $1/,/^# /p" "$page" | grep '^\*' | grep -oP '\*\K[a-z-]+(?=\* =)' | sort; }
  diff <(keys LIVE) <(value '.settings[] | select(.live) | .key' config | sort)
  diff <(keys KEYS) <(value '.settings[] | select(.live | not) | .key' config | sort)
  # Every flag has its key.
  rdmarpcd --help | grep -oP '^  --(no-)?\K[a-z-]+' | grep -vxE 'check|config|version|export-with' |
    sort | diff - <(value '.settings[].key' config | sort)
  write '[[export]]' 'credits = 1'
  expect 2 rdmarpcd --config d.toml --check
  same "$(keys EXPORTS | xargs)" "$(grep -oP 'takes only \K[^;]*' err | tr -s ', ' '\n' | sort | xargs)"

  mkdir scratch sets
  awk '/^```/ { ++fences; next } fences == 1' "$page" | sed 's|/srv/||' >example
  has example '^path'
  expect 0 rdmarpcd --config example --state-dir state --check
}

test_a_reload_disturbs_no_other_client() {
  mkdir share more
  echo data >more/file
  kept=('shards = 1' "$unsquashed_key")
  write "${kept[@]}" "$free_ports" 'allow = ["127.0.0.1", "127.0.0.3"]' 'export = "share"'
  start
  load "${urls[1]}" --source 127.0.0.3
  dropped=$load
  load "${urls[0]}" --source 127.0.0.1
  busy 2
  copy_until_stopped "${urls[0]}$PWD/share" &
  copier=$!
  wait_until test -e copied

  write "${kept[@]}" 'listen = ["tcp://127.0.0.2:0", "rdma+tcp://127.0.0.1:0"]' 'credits = 9' \
    'allow = ["127.0.0.1", "127.0.0.4"]' 'log-level = "debug"' \
    'export = [{path = "more", options = "ro"}, "share"]'
  kill -HUP "$daemon"
  wait_until grep -q 'reloaded on SIGHUP; changed: listen, allow, log-level, export$' daemon.err
  has daemon.err 'warning: the new value of credits needs a restart'
  setting credits 128 default
  holds '.log_level == "debug"' status
  url=$(value '.listeners[1].url' listeners)
  holds "[.listeners[].url] == [\"${urls[0]}\", \"$url\"]" listeners
  has <(echo "$url") '^tcp://127.0.0.2:'
  expect 0 rdmarpc ls --source 127.0.0.4 "$url$PWD/share"
  refuses 1 new '[Rr]ead-only' rdmarpc put --source 127.0.0.4 more/file "$url$PWD/more/new"
  ends_with 1 "$dropped"

  # Each gives the copier's export new rules.
  for _ in 1 2 3 4 5; do
    ctl allow add 127.0.0.5
    ctl config reload
    same "$(cat out)" $'changed: allow\nneeds a restart: credits'
  done
  touch stop
  ends_with 0 "$copier"
  is_running "$load"
  holds '.errors == 0' status
  same "$(grep -c "exporting $PWD/share," daemon.err)" 1
}

test_a_bad_file_changes_nothing() {
  mkdir share more
  write "$free_ports" 'allow = "127.0.0.1"' 'export = "share"'
  start --metrics 127.0.0.1:0
  taken=$(sed -n 's|^metrics on http\(.*\)/metrics|tcp\1|p' daemon.out)
  ctl allow add 127.0.0.2
  state >before
  rest=('allow = "127.0.0.7"' 'log-level = "off"')

  write "${rest[@]}" 'credit = 1'
  kill -HUP "$daemon"
  wait_until grep -q "error: .*nothing has changed: d.toml:6: unknown key 'credit'" daemon.err
  write "${rest[@]}" 'export = "absent"'
  refuses 1 d.toml:6 'No such' rdmarpcctl config reload
  # The first takes the port of one that it replaces, and the second fails.
  write "${rest[@]}" 'export = "more"' "listen = [\"tcp://${urls[0]#*//}\", \"$taken\"]"
  refuses 1 "$taken" 'in use' rdmarpcctl config reload
  rm d.toml
  refuses 1 d.toml 'No such' rdmarpcctl config reload
  mkfifo d.toml
  refuses 1 d.toml 'regular file' rdmarpcctl config reload

  state | sort | diff <(sort before) -
  for url in "${urls[@]}"; do
    expect 0 rdmarpc ls "$url$PWD/share"
  done
}

test_changes_last_until_the_next_reload() {
  mkdir more
  serve_share "${administered[@]}"
  echo data >file
  state | sed 's/:[0-9]\+ *//' >before
  ctl config set read-only true
  same "$(cat out)" 'read-only = true'
  refuses 1 file '[Rr]ead-only' rdmarpc put file "${urls[0]}$share"
  ctl config set allow 127.0.0.1 127.0.0.8
  expect 0 rdmarpc ls --source 127.0.0.8 "${urls[0]}$share"
  ctl log-level error
  ctl exports add more
  ctl listeners remove "${urls[1]}"
  setting listen rdma+tcp://127.0.0.1:0 rdmarpcctl
  setting log-level error rdmarpcctl
  setting export "$share $PWD/more" rdmarpcctl
  ctl drain
  setting listen '' rdmarpcctl

  refuses 1 'credits needs a restart' file rdmarpcctl config set credits 5
  refuses 2 loglevel "nearest is 'log-level'" rdmarpcctl config set loglevel info
  refuses 2 'not a list' 'one value' rdmarpcctl config set log-level info debug
  refuses 2 maybe 'true or false' rdmarpcctl config set read-only maybe
  refuses 2 tables 'rdmarpcctl exports' rdmarpcctl config set export /
  refuses 2 host 192.0.2.0/24 rdmarpcctl config set allow ::1 host

  ctl config reload
  same "$(cat out)" 'changed: listen, allow, log-level, export, read-only'
  has daemon.err 'replaced the value that rdmarpcctl gave to read-only'
  state | sed 's/:[0-9]\+ *//' | diff before -
  expect 0 rdmarpc put file "$(value '.listeners[0].url' listeners)$share"
}

# told COUNT: whether that many notifications have come.
told() { (($(wc -l <told) >= $1)); }

test_systemd_is_told_of_each_state() {
  /usr/bin/python3 -uc '
import socket
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind("notify")
while True:
    print(listener.recv(4096).decode().replace("\n", " "))' >told &
  wait_until test -S notify
  launcher=(env "NOTIFY_SOCKET=$PWD/notify")
  write "$free_ports"
  start
  wait_until told 1
  kill -HUP "$daemon"
  wait_until told 3
  write 'credit = 1'
  kill -HUP "$daemon"
  wait_until told 5
  stop_daemon TERM
  wait_until told 6
  sed -E 's/USEC=[0-9]+$/USEC/; s/(d.toml:4).*/\1/' told | diff - <(printf '%s\n' READY=1 \
    'RELOADING=1 MONOTONIC_USEC' 'READY=1 STATUS=' \
    'RELOADING=1 MONOTONIC_USEC' 'READY=1 STATUS=The last reload failed: d.toml:4' STOPPING=1)
}

test_systemd_accepts_the_unit() {
  # The commands must exist.
  sed -E "s#=/[^ ]*/(rdmarpcd|rdmarpcctl) #=$build/cmd/\1/\1 #" \
    "$build/packaging/rdmarpcd.service" >rdmarpcd.service
  expect 0 systemd-analyze verify --man=no ./rdmarpcd.service
  # A line that it does not understand is only a warning.
  lacks err rdmarpcd
  for key in Type=notify LimitMEMLOCK= LimitNOFILE= StateDirectory=rdmarpc Restart=on-failure \
    StartLimitIntervalSec=0 'ExecReload=.*rdmarpcctl config reload'; do
    has rdmarpcd.service "^$key"
  done
}

run_tests
