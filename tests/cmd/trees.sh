#!/bin/bash
# rdmarpc on many files: trees, several sources, standard streams, mkdir and rm.
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/cmd/sample_tree.sh
. "$(dirname "$0")/sample_tree.sh"

test_a_tree_goes_there_and_back() {
  serve_share
  make_sample_tree tree
  expect 0 rdmarpc put -r tree "${urls[0]}$share"
  same_trees tree share/tree
  expect 0 rdmarpc get -r --jobs 3 "${urls[1]}$share/tree" back
  same_trees tree back
  same "$(cat out err)" ''
  chmod -R u+w tree back share
}

acl_of() { getfacl -n -c -E "$1" | xargs; }

# copy_by get|put NAME [OPTION]...: from share/from to share/to.
copy_by() {
  if [[ $1 == get ]]; then
    rdmarpc get "${@:3}" "${urls[0]}$share/from/$2" share/to
  else
    rdmarpc put "${@:3}" "share/from/$2" "${urls[0]}$share/to"
  fi
}

test_a_replaced_file_keeps_its_acl_and_gains_none() {
  serve_share
  mkdir share/{from,to}
  touch share/from/{private,plain}
  setfacl -m u:1003:rwx share/from/*
  install -m 600 /dev/null share/to/private
  install -m 640 /dev/null share/to/plain
  setfacl -m u:1002:rw share/to/private
  setfacl -d -m u:1004:rwx share/to
  for command in get put; do
    for option in --jobs=1 -r; do
      copy_by "$command" private "$option"
      copy_by "$command" plain "$option"
      same "$(acl_of share/to/private)" 'user::rw- user:1002:rw- group::--- mask::rw- other::---'
      same "$(acl_of share/to/plain)" 'user::rw- group::r-- other::---'
    done
  done
}

test_a_new_copy_has_the_acl_of_its_original() {
  serve_share
  mkdir share/{from,to}
  install -m 600 /dev/null share/from/file
  setfacl -m u:1002:rw share/from/file
  setfacl -d -m u:1004:rwx share/to
  umask 022
  copy_by put file
  same "$(acl_of share/to/file)" "$(acl_of share/from/file)"
  rm share/to/file
  copy_by get file
  same "$(acl_of share/to/file)" 'user::rw- user:1002:rw- group::--- mask::r-- other::---'
}

test_a_copy_that_cannot_have_an_acl_gives_nobody_more() {
  unshare --mount true || skip 'it needs the right to mount'
  mkdir -p share/{tree,bare}
  # shellcheck disable=SC2016 # The inner shell expands it.
  launcher=(unshare --mount sh -c 'mount -t ramfs ramfs share/bare && exec "$@"' -)
  serve_share --export share/bare
  install -m 600 /dev/null share/tree/private
  install -m 664 /dev/null share/tree/not-for-one
  install -m 664 /dev/null share/tree/not-for-a-group
  setfacl -m u:1002:rw share/tree/private
  setfacl -m u:1002:- share/tree/not-for-one
  setfacl -m g:2003:- share/tree/not-for-a-group
  setfacl -m u:1002:rwx,g::rx,o::- share/tree
  expect 0 rdmarpc put -r --log-level warning share/tree "${urls[0]}$share/bare/put"
  has err 'private gets the mode 600 in place of its ACL'
  local bare=/proc/$daemon/root$share/bare
  expect 0 rdmarpc get -r "${urls[0]}$share/tree" "$bare/got"
  for copy in put got; do
    same "$(stat -c %a "$bare/$copy"/{,private,not-for-one,not-for-a-group} | xargs)" '750 600 600 660'
  done
}

test_where_a_tree_lands() {
  serve_share
  mkdir -p tree/sub back
  echo old >tree/sub/file
  rdmarpc put -r tree/ "${urls[0]}$share/new/"
  echo new >tree/sub/file
  echo kept >share/new/kept
  rdmarpc put -r tree/. "${urls[0]}$share/new"
  rdmarpc get -r "${urls[0]}$share/new/" back
  rdmarpc get -r "${urls[0]}$share/new/." back
  same "$(find back -type f | sort | xargs grep . | xargs)" \
    'back/kept:kept back/new/kept:kept back/new/sub/file:new back/sub/file:new'
  refuses 1 'not a regular' 'add -r' rdmarpc put tree "${urls[0]}$share"
  refuses 1 'a directory' 'add -r' rdmarpc get "${urls[0]}$share/new" back
  refuses 1 'missing/x' 'No such' rdmarpc put -r tree "${urls[0]}$share/missing/x"
  refuses 1 'write into missing' 'No such' rdmarpc get -r "${urls[0]}$share/new" missing/x
  refuses 1 'the copy itself' outside rdmarpc put -r share/new "${urls[0]}$share/new/sub"
  refuses 1 'the copy itself' outside rdmarpc get -r "${urls[0]}$share/new/sub/new" share/new/sub/new/sub
}

test_a_file_that_fails_does_not_stop_the_others() {
  serve_share
  mkdir -p tree/linked share/tree outside
  touch tree/{a,z,linked/file}
  mkfifo tree/fifo
  ln -s ../../outside share/tree/linked
  expect 1 rdmarpc put -r tree "${urls[0]}$share"
  has err 'tree/fifo: it is a device, a FIFO'
  has err 'linked is a file or a symbolic link'
  same "$(find outside share/tree -type f | sort | xargs)" 'share/tree/a share/tree/z'
}

test_several_sources() {
  serve_share
  mkdir back other
  echo 1 >one
  echo 2 | tee '[t,wo]' >other/one
  refuses 1 missing 'No such' rdmarpc put one missing --depth 2 '[t,wo]' "${urls[0]}$share"
  refuses 1 missing 'No such' rdmarpc get "${urls[0]}$share/"{one,missing} "${urls[1]}$share/[t,wo]" back
  same "$(cat back/one 'back/[t,wo]' | xargs)" '1 2'
  refuses 2 "called 'one'" different rdmarpc put one other/one "${urls[0]}$share"
  refuses 1 'write into' 'no such directory' rdmarpc put one '[t,wo]' "${urls[0]}$share/one"
  refuses 1 'several files' 'not a directory' rdmarpc get "${urls[0]}$share/"{one,two} one
  same "$(cat one share/one | xargs)" '1 1'
}

test_standard_input_and_output() {
  serve_share
  # More than is held in memory at once.
  head -c 34000001 /dev/urandom >file
  (umask 027 && rdmarpc put - "${urls[0]}$share/large" < <(cat file))
  same "$(stat -c %a share/large)" 640
  rdmarpc put - "${urls[0]}$share/empty" </dev/null
  rdmarpc get "${urls[0]}$share/"{large,empty,large} - | cmp - <(cat file file)
  refuses 1 'a directory' 'add a name' rdmarpc put - "${urls[0]}$share"
  refuses 2 'standard input' alone rdmarpc put - file "${urls[0]}$share"
  refuses 2 'standard output' 'leave out -r' rdmarpc get -r "${urls[0]}$share" -
}

has_temporary_file() { [[ -n $(find "$1" -name '.rdmarpc-*') ]]; }

test_an_interrupted_copy_leaves_no_part_of_a_file() {
  serve_share
  echo good >share/file
  mkfifo pipe
  exec 3<>pipe
  rdmarpc put - "${urls[0]}$share/file" <pipe &
  wait_until has_temporary_file share
  kill -TERM $!
  ends_with 143 $!
  same "$(ls -A share) $(cat share/file)" 'file good'

  truncate -s 20G share/{1..4}
  mkdir back
  rdmarpc get -r --max-payload 4K "${urls[0]}$share" back &
  wait_until has_temporary_file back
  kill -TERM $!
  ends_with 143 $!
  same "$(find back -type f ! -name file)" ''
}

test_a_lost_server_ends_a_tree_at_once() {
  serve_share
  truncate -s 20G share/{1..40}
  mkdir back
  rdmarpc get -r --jobs 2 --timeout 1s --max-payload 4K "${urls[1]}$share" back 2>err &
  getter=$!
  wait_until has_temporary_file back
  stop_daemon KILL 137
  ends_with 1 "$getter"
  same "$(wc -l <err)" 1
}

test_mkdir() {
  serve_share
  local at=${urls[0]}$share
  (umask 027 && rdmarpc mkdir "$at/a" "$at/a/b" && rdmarpc mkdir -p "$at/a" "$at/c/d/")
  same "$(cd share && stat -c %a a a/b c c/d | xargs)" '750 750 750 750'
  refuses 1 'make .*/a:' exists rdmarpc mkdir "$at/a"
  refuses 1 'x/y' 'No such' rdmarpc mkdir "$at/x/y"
  touch share/file
  refuses 1 'file is a file' 'move it' rdmarpc mkdir -p "$at/file/y"
}

test_rm() {
  serve_share
  local at=${urls[0]}$share
  make_sample_tree share/tree
  chmod -R u+w share/tree
  mkdir share/kept
  touch share/{one,two,kept/file}
  ln -s ../kept share/tree/to-kept
  ln -s kept share/link
  refuses 1 'a directory' 'add -r' rdmarpc rm "$at/tree"
  refuses 1 'an export' 'what is in it' rdmarpc rm -r "$at"
  refuses 1 "'..'" own rdmarpc rm -r "$at/link/../kept"
  refuses 1 'no name' own rdmarpc rm -r "$at/kept/."
  refuses 1 link/ 'Not a directory' rdmarpc rm -r "$at/link/"
  refuses 1 missing 'No such' rdmarpc rm "$at/"{one,missing,two}
  expect 0 rdmarpc rm -r "$at/"{tree,link}
  same "$(cd share && find . | sort | xargs)" '. ./kept ./kept/file'
}

test_the_spelling_of_mount() {
  serve_share
  local host=${urls[1]#tcp://}
  echo data >'a,b'
  rdmarpc put a,b "$host:$share/a,b"
  same "$(rdmarpc ls "$host:") $(rdmarpc get "$host:$share/a,b" -)" "$share data"
  expect 0 rdmarpc ls -l "$host:$share"
  has out '^-rw.* 5 .* a,b$'
  refuses 2 'no scheme' SCHEME:// rdmarpc ls tcp:/127.0.0.1/srv
}

run_tests
