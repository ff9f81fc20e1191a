#!/bin/sh
# An oracle's job. Usage: oracle.sh [--dataset] NAME [FILE [OPTION...]]
# NAME is a series of hourly prices, or with --dataset a dataset. FILE, or standard input, holds recent values. Known
# ones are left out, and so is a tick that has not ended, so sending a day's worth every hour is harmless and fills
# any gap. The job exits 4 when it logs a revision.
set -u
kind=--series
if [ "$1" = --dataset ]; then kind=$1; shift; fi
name=$1 file=${2:--}
shift $(($# < 2 ? $# : 2))
work=$(mktemp -d) || exit 3
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
deadline=$(($(date +%s) + 600))

# Standard input is kept, because a retry reads it again.
if [ "$file" = - ]; then cat; fi > "$work/input" || exit 3

# Try again while the ledger is out of reach, for up to ten minutes.
add() {
  while :; do
    ledger outcomes add "$file" "$kind" "$name" "$@" < "$work/input" > /dev/null 2> "$work/notes"
    code=$?
    if [ "$code" -ne 3 ] || [ "$(date +%s)" -ge "$deadline" ]; then return; fi
    sleep 2
  done
}

# Look first: if a write lands and its answer is lost, the retry no longer sees the revision as new.
add "$@" --dry-run
mv "$work/notes" "$work/preview"
add "$@"

# Cron mails whatever a job prints, so the notes are kept for when something is wrong.
[ "$code" -eq 0 ] || cat "$work/notes" >&2
if [ "$code" -ne 2 ] && tr '\n' ' ' < "$work/preview" | grep -q 'Revisions are kept'; then
  cat "$work/preview" >&2
  [ "$code" -ne 0 ] || code=4
fi
exit "$code"
