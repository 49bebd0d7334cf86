# shellcheck shell=bash
# Runs jobs two at a time. Tests spin while they wait, and would starve beside a compiler,
# so each of the two lanes has cores of its own.

# run_lane FOLDER CORES JOB...: runs each job that the other lane has not taken.
run_lane() {
    local folder=$1 job number=0 began status
    taskset -pc "$2" $BASHPID >/dev/null
    for job in "${@:3}"; do
        mkdir "$folder/$((++number))" 2>/dev/null || continue
        began=$SECONDS
        # Run it in the background, because "set -e" has no effect under "if" or "||".
        run_job "$job" >"$folder/$number/log" 2>&1 &
        wait $! && status=0 || status=$?
        [ $status = 0 ] || step "$job ran to its end" false >>"$folder/$number/log"
        echo "== $job took $((SECONDS - began)) s" >>"$folder/$number/log"
        flock "$folder" cat "$folder/$number/log"
    done
}

# run_in_lanes JOB...: calls run_job for each. Give the longest first.
run_in_lanes() {
    local folder job cores half lane lanes
    read -ra cores < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))' || echo)
    half=$((${#cores[@]} / 2))
    if [ $# -lt 2 ] || [ $half = 0 ] || ! hash taskset flock 2>/dev/null; then
        for job; do run_job "$job"; done
        return
    fi

    folder=$(mktemp -d)
    run_lane "$folder" "$(IFS=, && echo "${cores[*]:0:half}")" "$@" &
    lanes=($!)
    run_lane "$folder" "$(IFS=, && echo "${cores[*]:half}")" "$@" &
    for lane in "${lanes[@]}" $!; do
        wait "$lane" || step "a lane ran to its end" false
    done
    rm -rf "$folder"
}
