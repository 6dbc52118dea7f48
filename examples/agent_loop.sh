#!/bin/sh
# Gives each of the project's tasks to an agent, and ends once nothing more can run. It needs jq.
#
#     agent_loop.sh PROVIDER COMMAND...
#
# The command reads the task's context on standard input, and what it prints is the evidence.
provider=$1
shift

while :; do
    claim=$(planstore task claim --provider "$provider" --lease 1h --wait finished --json)
    case $? in
        0) ;;
        3) exit 0 ;;
        *) exit 1 ;;
    esac
    PLANSTORE_CLAIM=$(printf %s "$claim" | jq -r .token)
    export PLANSTORE_CLAIM

    # If the agent has ended the claim itself, that stands, and the loop goes on.
    if result=$(printf %s "$claim" | jq -r .context | "$@"); then
        printf %s "$result" | jq -Rs . | planstore task done --evidence -
    else
        planstore task fail "the agent exited with status $?"
    fi
done
