# shellcheck shell=bash
# Uses the library as someone outside the checkout does. The host's test and the lab share this.

# install_fresh BUILD_DIR FOLDER: installs below FOLDER, sets `prefix` and `libdir`, and has
# pkg-config and the dynamic linker look there.
install_fresh() {
  local package
  meson install -C "$1" --no-rebuild --quiet --destdir "$2/root"
  package=$(find "$2/root" -name rdmarpc.pc)
  libdir=${package%/pkgconfig/*}
  prefix=$2/root$(sed -n 's/^prefix=//p' "$package")
  sed -i "s|^prefix=.*|prefix=$prefix|" "$libdir"/pkgconfig/*.pc
  export PKG_CONFIG_PATH=$libdir/pkgconfig LD_LIBRARY_PATH=$libdir
}

# build_example SOURCE_FOLDER FOLDER [MAKE_ARGUMENT...]
build_example() {
  cp -r "$1" "$2"
  make --silent -C "$2" clean
  make --silent -C "$2" CFLAGS=-O0 CXXFLAGS=-O0 "${@:3}"
}

# start_example COMMAND...: sets `server` to its process and `port` to its port.
start_example() {
  local line
  exec {announcements}< <(exec "$@")
  server=$! port=''
  while [[ ! $port ]] && read -r -t 60 -u "$announcements" line; do
    case $line in
      'listening on port '*) port=${line##* } ;;
      'metrics at '*) export METRICS_URL=${line##* } ;;
    esac
  done
  [[ $port ]]
}

stop_example() {
  kill "$server"
  wait "$server" || true
  exec {announcements}<&-
}

# store_and_fetch CLIENT URL: in the current folder.
store_and_fetch() {
  local size
  for size in 0 5 70001 1048576; do
    head -c "$size" /dev/urandom >value
    "$1" "$2" put key <value
    "$1" "$2" get key | cmp - value
  done
  if "$1" "$2" get missing 2>error; then return 1; fi
  grep -q 'no such' error
}

# make_archive FOLDER: makes tree and tree.tar in the current folder, with a copy of FOLDER in them.
make_archive() {
  local long
  printf -v long '%0120d' 0
  mkdir -p "tree/$long"
  cp -r "$1" tree/
  head -c 2500001 /dev/urandom >"tree/$long/big"
  ln "tree/$long/big" tree/hard
  ln -s "$long/big" tree/soft
  chmod -R a+rX tree
  tar --format=gnu -C tree -cf tree.tar .
}
