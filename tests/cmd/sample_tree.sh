# shellcheck shell=bash
# A tree with all that a copy must keep. The lab uses it too.

make_sample_tree() (
  mkdir -p "$1"/{empty,many,a/b/c,fixed}
  cd "$1" || exit
  touch many/{1..30} $'odd \n\e name' ./-dash
  head -c 1500001 /dev/urandom >a/b/c/large
  echo start >holes
  truncate -s 3M holes
  echo middle >>holes
  truncate -s 6M holes
  truncate -s 1M only-a-hole
  echo shared >fixed/first
  ln fixed/first a/second
  ln fixed/first third
  ln -s a/b to-directory
  ln -s /missing/target dangling
  chmod 775 a/b/c/large
  chmod 400 fixed/first
  chmod 1777 empty
  setfacl -m u:1002:rw,g::-,o::- holes
  setfacl -m g:2003:rx,d:u:1002:rwx a
  setfacl -d -m o::- many
  chmod 555 fixed
  find . -exec touch -h -d '2020-01-02 03:04:05.123456789' {} +
  touch -d 2001-02-03 a/b
)

describe_tree() (
  cd "$1" || exit
  find . -printf '%p %y %m %n %T@ %l\n' | sort
  getfacl -n -c holes a a/b a/second many many/1
)

same_trees() {
  diff -r --no-dereference "$1" "$2"
  diff <(describe_tree "$1") <(describe_tree "$2")
  # Under half a MiB, in blocks of 512 bytes.
  (($(stat -c %b "$2/holes") + $(stat -c %b "$2/only-a-hole") < 1024))
}
