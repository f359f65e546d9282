# shellcheck shell=bash
# tests/soak on rdma://, with a hard mount by the kernel among its clients.
# RDMARPC_SOAK_SECONDS and RDMARPC_SEED set the length and the seed of each check.

# soak DEVICE SECONDS SEED
soak() {
  local output job line
  use_both_processors
  use_setup "$1"
  make_ext4 "$EXPORT" 64M
  load_modules rpcrdma nfsv3
  exec {output}< <(exec "$SOURCE/tests/soak/run" --verbose --seconds "$2" --seed "$3" \
    --rdma "$SERVER_IP" --export "$EXPORT" "$BUILD")
  job=$!
  # A failure takes the hard mount's server away, so the soak might never end.
  while IFS= read -ru "$output" line; do
    echo "$line"
    [[ $line != FAILED* ]] || exit 1
  done
  wait "$job"
  # The kernel's client keeps a queue pair that was cut for ever, so the device cannot be deleted.
  if [[ $1 == rxe ]]; then discard_guest_afterwards; fi
}

soak_seconds=${RDMARPC_SOAK_SECONDS:-12}
check soak-rxe $((soak_seconds + 400)) soak rxe "$soak_seconds" "${RDMARPC_SEED:-1}"
long_check soak-siw $((soak_seconds + 400)) soak siw "$soak_seconds" "${RDMARPC_SEED:-2}"
