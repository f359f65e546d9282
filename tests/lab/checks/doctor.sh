# shellcheck shell=bash
# rdmarpc doctor on real devices, and against the kernel's server.

# doctor STATUS [WORD...] -- [ARGUMENT...]: runs it after the words, and keeps its report.
doctor() {
  local wanted=$1 status=0
  local -a prefix=()
  shift
  while [[ $1 != -- ]]; do
    prefix+=("$1")
    shift
  done
  report=$("${prefix[@]}" rdmarpc doctor --timeout 20s "${@:2}") || status=$?
  echo "$report"
  ((status == wanted)) || fail "exit status $status, not $wanted"
}

# says VERDICT STEP FINDING [FIX]: with regular expressions.
says() {
  local line=$'[^\n]*' end=$'\n'
  [[ $end$report =~ $end$1\ +$2\ +$line$3${4:+$line$end +fix: $line$4} ]] || fail "it does not say: $*"
}

doctor_on_this_machine() {
  unset RDMARPC_ALLOW_SIW
  ip link add dummy1 type dummy
  add_device "$1" dummy1 r1
  doctor 1 --
  says ok device r1
  says FAIL port 'r1/1 is down' 'ip link set dummy1 up'

  ip link set dummy1 up
  doctor 1 --
  says ok port "r1/1 is active: $2 on dummy1"
  says FAIL address 'r1/1 has no IP address' 'ip address add .* dev dummy1'

  ip link set dummy1 down
  add_device "$1"
  start_rpcbind
  doctor 0 --
  says warn port 'r1/1 is down'
  says ok address "r0/1 has $GUEST_IP"
  says ok memlock unlimited
  says ok rpcbind 'no MOUNT'
  says ok 'round trip' "rdma://$GUEST_IP${3:-}: 256 KiB"

  doctor 0 prlimit --memlock=$((8 << 20)) "${AS_USER[@]}" --
  says warn memlock '8 MiB' 'ulimit -l'
  says ok 'round trip' "rdma://$GUEST_IP"
  doctor 1 prlimit --memlock=$((64 << 10)) "${AS_USER[@]}" --
  says FAIL memlock '64 KiB' 'ulimit -l'
  says FAIL 'round trip' "rdma://$GUEST_IP.*(MEMLOCK|cannot register)" 'ulimit -l'

  chmod 600 /dev/infiniband/uverbs*
  doctor 1 "${AS_USER[@]}" --
  says FAIL device '' /dev/infiniband
}

doctor_on_the_kernel_server() {
  local url=rdma://$GUEST_IP$WORK/export
  add_device "$1"
  mkdir export
  head -c 2000000 /dev/urandom >export/large
  start_kernel_server "$WORK/export"
  mkdir -p statd/{sm,sm.bak}
  rpc.statd --no-notify --state-directory-path "$WORK/statd"
  doctor 0 -- "$url"
  says ok MOUNT "tcp://$GUEST_IP:20048"
  says ok READ '[KM]iB of large'
  says ok locks 'NLM version 4'
  [[ $report != *warn* ]] || fail "it warns of a healthy server"

  doctor 1 -- "rdma://$GUEST_IP:20050$WORK/export"
  says FAIL connect refused 'rdma=y'
  doctor 1 prlimit --memlock=$((64 << 10)) "${AS_USER[@]}" -- "$url"
  says FAIL '(connect|READDIR|READ)' '' 'ulimit -l'
}

check doctor-rxe 120 doctor_on_this_machine rxe RoCE
check doctor-siw 120 doctor_on_this_machine siw iWARP ' to a server on rdma\+tcp://'
check doctor-kernel-rxe 120 doctor_on_the_kernel_server rxe
long_check doctor-kernel-siw 120 doctor_on_the_kernel_server siw
