# shellcheck shell=bash
# Shared by the scripts that build and test. Sourcing it moves to the top of the source tree.

build=$(realpath -m "${RDMARPC_BUILD_DIR:-$(dirname "${BASH_SOURCE[0]}")/../build}")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
build=$(realpath -m --relative-base=. "$build")

passed=0
failed=0
skipped=0

heading() {
  printf '\n== %s\n' "$*"
}

# fail MESSAGE [STATUS]
fail() {
  echo "${0##*/}: $1" >&2
  exit "${2:-1}"
}

is_configured() {
  [[ -f $1/build.ninja ]]
}

# configure DIR [OPTION...]: sets a build folder up or changes its options, quietly unless it fails.
configure() {
  local output again=()
  if is_configured "$1"; then
    again=(--reconfigure)
  fi
  output=$(meson setup "${again[@]}" "$@" 2>&1) || {
    echo "$output" >&2
    return 1
  }
}

# tally COMMAND...: runs a command whose last line is like tally_line's, and adds that to the totals.
# A command that fails, or counts nothing, adds at least one failure unless it exits with 77.
tally() {
  local log status p=0 f=0 s=0
  local pattern='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?$'
  log=$(mktemp)
  "$@" | tee "$log"
  status=${PIPESTATUS[0]}
  if [[ $(tail -n 1 "$log") =~ $pattern ]]; then
    p=${BASH_REMATCH[1]} f=${BASH_REMATCH[2]} s=${BASH_REMATCH[4]:-0}
  fi
  rm "$log"
  if ((f == 0 && status != 77 && (status != 0 || p == 0))); then
    f=1
  fi
  ((passed += p, failed += f, skipped += s))
  return $((status != 0 ? status : f != 0))
}

# Prints the totals, and fails if anything did.
tally_line() {
  local line="$passed passed, $failed failed"
  ((skipped == 0)) || line+=", $skipped skipped"
  echo "$line"
  ((failed == 0))
}

# run_suite DIR SUITE [MESON_TEST_OPTION...]: builds and runs a suite, and ends with a tally line.
# It counts the cases within each test program, where Boost.Test or TAP reports them.
run_suite() {
  local log=$1/meson-logs/testlog.json status
  rm -f "$log"
  BOOST_TEST_REPORT_LEVEL=short meson test -C "$1" --suite "$2" --print-errorlogs "${@:3}"
  status=$?
  if [[ -s $log ]]; then
    jq --slurp --raw-output --from-file scripts/count-cases.jq "$log"
  fi
  return "$status"
}
