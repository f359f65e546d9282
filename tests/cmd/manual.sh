#!/bin/bash
# The man pages name what the commands take, and nothing else.
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "$0")/lib.sh"

flags() {
  grep -oE -- '--[a-z][a-z-]*' | sort -u
}

# The page's text from its source, with the marks for bold left in.
page() {
  cat "$source_root/man/$1.scd"
}

subcommands() {
  rdmarpc --help | awk 'listed && NF { print $1 } /^Subcommands:/ { listed = 1 }'
}

test_daemon_flags() {
  rdmarpcd --help | flags >taken
  has taken '^--export$'
  # Only an entry counts, and not a mention in passing.
  page rdmarpcd.8 | sed -n '/^# OPTIONS/,/^# EXPORT/p' | grep '^\*-' | flags | diff taken -
}

test_daemon_defaults() {
  rdmarpcd --help | tr -s '\n ' ' ' | sed 's/ --\([a-z-]* [A-Za-z]\)/\n--\1/g' |
    sed -nE 's/^(--[a-z-]+) .* \[([^]]*)\]( .*)?$/\1 \2/p' >defaults
  has defaults '^--credits 128$'
  while read -r flag value; do
    # These two grow with the machine, and the page gives the least.
    case $flag in
      --workers) value=16 ;;
      --pool-budget) value=256MiB ;;
    esac
    page rdmarpcd.8 | awk -v RS= -v flag="*$flag*" '/^\*-/ && index($0, flag " ")' |
      tr -s '\n\t' ' ' >entry
    has entry "default( is|,) ${value}[.,]"
  done <defaults
}

test_export_options() {
  expect 2 rdmarpcd --check --export-with . unknown
  sed 's/.*commas: //' err | tr ' ' '\n' | sort >taken
  has taken '^ro$'
  page rdmarpcd.8 | sed -n '/^# EXPORT/,/^# SIGNALS/p' | grep '^\*[a-z]' |
    grep -oE '\*[a-z_=]+\*' | tr -d '*' | sort | diff taken -
}

test_client_subcommands_and_flags() {
  subcommands >names
  has names '^bench$'
  page rdmarpc.1 >text
  rdmarpc --help >help
  while read -r name; do
    has text "^\*rdmarpc $name\*"
    has text "^## (.*, )?$name(,|\$)"
    rdmarpc "$name" --help >>help
  done <names
  diff <(flags <help) <(sed -n '/^# COMMANDS/,/^# EXIT/p' text | flags)
}

test_each_page_has_examples_and_exit_statuses() {
  for name in rdmarpcd.8 rdmarpcctl.8 rdmarpc.1 rdmarpcd.toml.5 rdmarpc.7; do
    has "$source_root/man/$name.scd" '^# EXAMPLES$'
    has "$source_root/man/$name.scd" '^# EXIT STATUS$'
  done
}

test_install() {
  meson introspect --installed "$build" | jq -r '.[]' >installed
  for path in bin/rdmarpcd bin/rdmarpc man8/rdmarpcd.8 man1/rdmarpc.1 man5/rdmarpcd.toml.5 \
    man7/rdmarpc.7 share/rdmarpc/rdmarpcd.toml lib/systemd/system/rdmarpcd.service; do
    has installed "/$path\$"
  done
}

run_tests
