# shellcheck shell=bash
# Counts results. Each line of the file $tally holds: passed failed skipped.

record() {
    echo "$*" >>"${tally:?}"
}

skip() {
    echo "SKIPPED: $*"
    record 0 0 1
}

# step NAME COMMAND...: one check, which passes if the command does.
step() {
    local name=$1
    shift
    if "$@"; then
        echo "PASSED: $name"
        record 1 0 0
    else
        echo "FAILED: $name"
        record 0 1 0
    fi
}

# Prints the closing line, and fails if anything did or nothing ran.
summarize() {
    awk '{ p += $1; f += $2; s += $3 }
         END { printf "%d passed, %d failed, %d skipped\n", p, f, s; exit f > 0 || p == 0 }' \
        "${tally:?}"
}
