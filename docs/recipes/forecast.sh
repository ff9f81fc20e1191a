#!/bin/sh
# A team's job, for once a round. Usage: forecast.sh STUDY MODEL COMMAND...
# COMMAND prints a forecast for each of this round's keys, in any form that `ledger commit` reads. If it does not, the
# round is declared failed and the job exits 4. Running the job again before the deadline replaces that failure.
set -u
study=$1 model=$2
shift 2
work=$(mktemp -d) || exit 3
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM

# The origin is fixed now, because the model may finish in the next hour.
now=$(date -u '+%s %Y-%m-%dT%H:00:00Z')
origin=${now#* } hour=$((${now% *} / 3600 * 3600))
deadline=$((hour + 3600)) # until the ledger has told the real one

# Run a command again while it exits 3 and the deadline is ahead. Only the last try's notes are shown.
retry() {
  while :; do
    "$@" 2> "$work/notes"
    result=$?
    if [ "$result" -ne 3 ] || [ "$(date +%s)" -ge "$deadline" ]; then break; fi
    sleep 2
  done
  cat "$work/notes" >&2
  return "$result"
}
read_study() {
  ledger study show "$study" --json > "$work/study" || return
  [ -z "$(field grace_minutes)" ] || return 0
  # Under protocol version 3, `status` names the round that is open. Its alerts are not this job's to report.
  ledger status "$study" --json > "$work/study"
  set -- $?
  [ "$1" -eq 4 ] || return "$1"
}
field() { sed -n "s/^ *\"$1\": \"*\([^\",]*\).*/\1/p" "$work/study" | head -n 1; }
digits() { echo "$1" | tr -dc 0-9; }
commit() { ledger commit --study "$study" --model "$model" "$@" < "$work/forecasts" > "$work/rows"; }

declare_failed() {
  echo "$model has no forecast for $origin: $1." >&2
  retry commit --failed "$1" --origin "$origin" || return
  echo "The round is declared failed, and can be retried until its deadline." >&2
  return 4
}

commit_this_round() {
  [ "$model_code" -eq 0 ] || { declare_failed "exit code $model_code"; return; }
  # The first forecast for a key stands, so look at the rows before they are logged.
  retry commit - --dry-run 2> "$work/refusal"
  case $? in
    0 | 4) ;;
    2) cat "$work/refusal" >&2; declare_failed "its output was refused"; return ;;
    *) cat "$work/refusal" >&2; return "$result" ;;
  esac
  grep "^[^,]*,$origin," "$work/rows" | cut -d , -f 4- > "$work/statuses"
  series='^("([^"]|"")*",|[^,]*,)?' # which stands before the status, in a study that has several
  found=$(grep -c . "$work/statuses")
  [ "$found" -eq "$wanted" ] || { declare_failed "its output has $found of this round's $wanted keys"; return; }
  grep -qvE "${series}failed," "$work/statuses" || { declare_failed "its output has no usable value"; return; }
  retry commit - || return
  grep -qE "$series(failed|ineligible)," "$work/statuses" || return 0
  echo "Not every forecast of $model for $origin can be scored." >&2
  return 4
}

# The study is read while the model runs, so that it takes none of the model's time.
read_study 2> /dev/null &
"$@" > "$work/forecasts"
model_code=$?
wait $! || retry read_study || exit

if [ -n "$(field grace_minutes)" ]; then
  deadline=$((hour + 60 * $(field grace_minutes)))
  wanted=$(sed -n '/^ *"horizons": \[/,/]/p' "$work/study" | grep -c '[0-9]')
  this=$(digits "$origin") first=$(digits "$(field first_origin)") last=$(digits "$(field last_origin)")
  [ "$this" -ge "$first" ] && [ "$this" -le "$last" ] || origin=
else
  origin=$(field origin) wanted=$(field keys) deadline=$((${now% *} + $(field seconds_left) + 0))
fi

code=0
if [ "$(field phase)" != shadow ]; then
  echo "$study is not a shadow study, so it has no round that is now open." >&2
  code=2
elif [ -n "$origin" ]; then
  commit_this_round
  code=$?
fi

# Silent unless something that the team sealed is due to be opened.
retry ledger reveal --due || code=$?
exit "$code"
