# shellcheck shell=bash
# tests/soak on rdma://, with a hard mount by the kernel among its clients.
# RDMARPC_SOAK_SECONDS and RDMARPC_SEED set the length and the seed of each check.

# soak DEVICE SECONDS SEED
soak() {
  use_setup "$1"
  make_ext4 "$EXPORT" 64M
  modprobe -a rpcrdma nfsv3
  "$SOURCE/tests/soak/run" --verbose --seconds "$2" --seed "$3" --rdma "$SERVER_IP" \
    --export "$EXPORT" "$BUILD"
}

soak_seconds=${RDMARPC_SOAK_SECONDS:-12}
check soak-rxe $((soak_seconds + 400)) soak rxe "$soak_seconds" "${RDMARPC_SEED:-1}"
check soak-siw $((soak_seconds + 400)) soak siw "$soak_seconds" "${RDMARPC_SEED:-2}"
