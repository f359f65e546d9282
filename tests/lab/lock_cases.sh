# shellcheck shell=bash
# What the lockers `one`, `two` and `server` do with one file. The cases print their results, for a
# check to compare.

# show NAME WORD...
show() {
  local answer
  answer=$(ask "$@")
  [[ $answer != nothing ]] || fail "no answer to: $*"
  echo "$*: $answer"
}

# blocks NAME WORD...
blocks() {
  tell "$@"
  echo "$*: $(hear "$1" 1)"
}

woken() { echo "$1 then: $(hear "$1")"; }

ranges() {
  show one lock w 10 10
  show two lock r 19 5
  show two lock w 20 5
  show two test w 0 0
  show one test w 10 10
  show one unlock - 13 2
  show two lock w 13 2
  show two test r 15 0
  show one lock r 15 5
  show two lock r 15 5
  show one lock w 15 5
  show two unlock - 0 0
  show one lock w 13 7
  show two test r 0 0
  show one lock w 9223372036854775806 0
  show two test r 9223372036854775807 1
  show one unlock - 0 0
  show two test w 0 0
}

with_the_server() {
  show one lock r 0 10
  show server lock w 5 1
  show server test w 0 0
  show server lock w 10 10
  show two lock r 15 1
  show two test r 0 0
  blocks two wait w 10 1
  show server unlock - 0 0
  woken two
  blocks server wait w 0 5
  show one unlock - 0 0
  woken server
  show server unlock - 0 0
  show two unlock - 0 0
}
