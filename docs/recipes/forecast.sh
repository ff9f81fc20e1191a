#!/bin/sh
# A team's hourly job. Usage: forecast.sh STUDY MODEL COMMAND...
# COMMAND prints this hour's forecasts at every horizon, in any form that `ledger commit` reads. If it does not, the
# hour is declared failed and the job exits 4. Running the job again before the deadline replaces that failure.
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
read_study() { ledger study show "$study" --json > "$work/study"; }
field() { sed -n "s/^ *\"$1\": \"*\([^\",]*\).*/\1/p" "$work/study" | head -n 1; }
digits() { echo "$1" | tr -dc 0-9; }
commit() { ledger commit --study "$study" --model "$model" "$@" < "$work/forecasts" > "$work/rows"; }

declare_failed() {
  echo "$model has no forecast for $origin: $1." >&2
  retry commit --failed "$1" --origin "$origin" || return
  echo "The hour is declared failed, and can be retried until its deadline." >&2
  return 4
}

commit_this_hour() {
  [ "$model_code" -eq 0 ] || { declare_failed "exit code $model_code"; return; }
  # The first forecast for a key stands, so look at the rows before they are logged.
  retry commit - --dry-run 2> "$work/refusal"
  case $? in
    0 | 4) ;;
    2) cat "$work/refusal" >&2; declare_failed "its output was refused"; return ;;
    *) cat "$work/refusal" >&2; return "$result" ;;
  esac
  cut -d , -f 2,4 "$work/rows" | grep "^$origin," > "$work/statuses"
  found=$(grep -c . "$work/statuses")
  wanted=$(sed -n '/^ *"horizons": \[/,/]/p' "$work/study" | grep -c '[0-9]')
  [ "$found" -eq "$wanted" ] || { declare_failed "its output has $found of this hour's $wanted horizons"; return; }
  grep -qv ',failed$' "$work/statuses" || { declare_failed "its output has no usable value"; return; }
  retry commit - || return
  grep -qE ',(failed|ineligible)$' "$work/statuses" || return 0
  echo "Not every forecast of $model for $origin can be scored." >&2
  return 4
}

# The study is read while the model runs, so that it takes none of the model's time.
read_study 2> /dev/null &
"$@" > "$work/forecasts"
model_code=$?
wait $! || retry read_study || exit
deadline=$((hour + 60 * $(field grace_minutes)))

code=0 this=$(digits "$origin") first=$(digits "$(field first_origin)") last=$(digits "$(field last_origin)")
if [ "$(field phase)" != shadow ]; then
  echo "$study is not a shadow study, so it has no hour that is now running." >&2
  code=2
elif [ "$this" -ge "$first" ] && [ "$this" -le "$last" ]; then
  commit_this_hour
  code=$?
fi

# Silent until the cutoff has passed, and then it opens all that the team sealed.
retry ledger reveal --due || code=$?
exit "$code"
