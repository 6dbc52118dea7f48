#!/bin/sh
# Gives each of the project's tasks to an agent, and ends once nothing more can run. It needs jq.
#
# The agent reads the task's context on standard input, and what it prints is the evidence. If it
# works for an hour without using its token, another loop may be given its task.
if [ $# -lt 2 ] || ! command -v "$2" > /dev/null; then
    echo "usage: $0 PROVIDER COMMAND..., with a COMMAND that exists" >&2
    exit 2
fi
provider=$1
shift

# A report is safe to repeat, so finished work outlasts a short outage. Status 4 means that the claim
# has ended, as when the agent has reported for itself, and that stands.
report() {
    for pause in 1 5 15 60 0; do
        printf %s "$result" | planstore task "$@"
        status=$?
        [ $status = 1 ] || return $status
        sleep $pause
    done
    exit 1
}

while :; do
    unset PLANSTORE_CLAIM
    claim=$(planstore task claim --provider "$provider" --lease 1h --wait finished --json)
    case $? in
        0) ;;
        3) exit 0 ;;
        *) exit 1 ;;
    esac
    PLANSTORE_CLAIM=$(printf %s "$claim" | jq -r .token)
    export PLANSTORE_CLAIM

    if printed=$(printf %s "$claim" | jq -r .context | "$@"); then
        result=$(printf %s "$printed" | jq -Rs .)
        result=$(report done --evidence -)
        case $? in
            1) exit 1 ;;
            5) report fail - ;;  # The check has failed, or a person has left a note.
            *) printf '%s\n' "$result" ;;
        esac
    else
        result="The agent exited with status $?. $printed"
        report fail -
    fi
done
