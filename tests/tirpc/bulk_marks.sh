#!/bin/bash
# usage: bulk_marks.sh COMPILER [FLAG...]
# RDMARPC_BULK compiles only for a member that can be placed directly.
set -uo pipefail

compiler=("$@")
count=0

# compiles MEMBER [FLAG...]
compiles() {
  "${compiler[@]}" "${@:2}" -fsyntax-only - <<END
#include <rdmarpc/tirpc.h>
struct all {
  struct { u_int len; char* val; } opaque;
  char* string;
  union { int number; char* string; } arms;
  int number;
  int64_t hyper;
  char fixed[16];
  char short_fixed[8];
  struct { u_int len; int* val; } numbers;
  struct { u_int len; u_char* val; } octets;
  struct { u_int len; char** val; } strings;
  struct { int64_t first, second; } pair;
  struct all* next;
};
struct rdmarpc_binding binding = {1, 1, 1, RDMARPC_BULK(struct all, $1), 0, 0, 0};
END
}

is_refused() { ! compiles "$1" 2>/dev/null; }

# expect NAME COMMAND...
expect() {
  "${@:2}" || printf 'not '
  echo "ok $((++count)) - $1"
}

for member in opaque string arms.string; do
  expect "$member is accepted" compiles "$member" -Wall -Wextra -Wpedantic -Werror
done
for member in number hyper fixed short_fixed numbers octets strings pair next; do
  expect "$member is refused" is_refused "$member"
done
echo "1..$count"
