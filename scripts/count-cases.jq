# Turns meson's testlog.json into "N passed, N failed[, N skipped]". A program that reports no cases
# counts as one, and a program that fails has at least one failed case.

def boost($outcome):
  [scan("([0-9]+) test cases? out of [0-9]+ (?:\($outcome))") | .[0] | tonumber] | add // 0;
def tap($pattern): [split("\n")[] | select(test($pattern))] | length;

map(
  .result as $result
  | "\(.stdout // "")\n\(.stderr // "")"
  | tap("^ok .*# SKIP") as $tap_skipped
  | {
      passed: (boost("passed") + tap("^ok ") - $tap_skipped),
      failed: (boost("failed") + tap("^not ok ")),
      skipped: (boost("skipped") + $tap_skipped)
    }
  | if $result == "OK" then .passed |= ([., 1] | max)
    elif $result == "SKIP" then .skipped |= ([., 1] | max)
    else .failed |= ([., 1] | max)
    end
)
| (map(.skipped) | add) as $skipped
| "\(map(.passed) | add) passed, \(map(.failed) | add) failed"
  + if $skipped > 0 then ", \($skipped) skipped" else "" end
