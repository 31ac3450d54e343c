# Reads meson's JSON logs of tests. Names what did not pass, and prints the closing line.

def tap_cases:
    .stdout // "" | splits("\n") | capture("^(?<not>not )?ok\\b[ 0-9]*(- )?(?<name>.*)")
    | {name, verdict: (if .not then "failed" elif .name | test("# SKIP"; "i") then "skipped" else "passed" end)};

def whole_test:
    ([.stdout // "" | capture("(SKIPPED:|# SKIP) (?<why>.*)").why][0] // "no reason given") as $why
    | if .result == "OK" then {verdict: "passed"}
      elif .result == "SKIP" then {verdict: "skipped", name: "\(.name) (\($why))"}
      else {verdict: "failed", name: "\(.name) (\(.result))"} end;

# A TAP test can also fail as a whole, as when it ends early.
def cases:
    [tap_cases] as $tap | whole_test as $whole
    | $tap[], ($whole | select($tap == [] or (.verdict == "failed" and all($tap[]; .verdict != "failed"))));

def count($verdict): map(select(.verdict == $verdict)) | length;

[inputs | cases]
| "",
  (("skipped", "failed") as $verdict | .[] | select(.verdict == $verdict) | "\(.verdict) \(.name)"),
  "\(count("passed")) passed, \(count("failed")) failed\(count("skipped") | if . > 0 then ", \(.) skipped" else "" end)"
