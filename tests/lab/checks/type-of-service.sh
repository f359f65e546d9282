# shellcheck shell=bash
# The flags reach the wire. verbs_test looks at both ends of a RoCE connection, whose packets never
# leave the driver.

# capture INTERFACE COUNT FILTER COMMAND...: the command causes that many such packets.
capture() {
  : >tcpdump.log
  timeout 20 tcpdump --immediate-mode -s 400 -nx -Z root -i "$1" -c "$2" "$3" 2>tcpdump.log &
  local tcpdump=$!
  wait_until 20 grep -q 'listening on' tcpdump.log
  "${@:4}"
  wait "$tcpdump" || fail "fewer than $2 packets with: $3"
}

# siw ignores the type of service, so this is our own iWARP at both ends.
on_iwarp() {
  use_setup host
  start_daemon --listen "$URL" --allow "$GUEST_ETH_IP" --type-of-service 40
  capture eth0 5 'src port 20049 and ip[1] = 40' rdmarpc ping --count 5 "$URL"
  capture eth0 5 'dst port 20049 and ip[1] = 104' rdmarpc ping --count 5 --type-of-service 104 "$URL"
  stop_daemon
}

check type-of-service-host 90 on_iwarp
