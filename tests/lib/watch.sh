# shellcheck shell=bash disable=SC2016 # awk's variables
# Runs `watch` with the folder `folder` and the textfile `watch.prom`, on a service of our own.

# The name is this test's own, so that no other process has it.
service_name=mf$$x$RANDOM
folder=folder

# build_service DIRECTORY [FLAGS...]
build_service() {
  mkdir -p "$1"
  compile service.c -g "${@:2}"
  mv service "$1/$service_name"
}

build_id_of() { readelf --notes "$1" | awk '$1 == "Build" && $2 == "ID:" { print $3 }'; }

start_service() {
  rm -f service.out
  "$1/$service_name" >service.out &
  service=$!
  wait_for_text "$service" service.out ready
}
stop_service() {
  kill "$service"
  wait "$service" || true
}

start_watch() {
  perf-microflow watch --dir "$folder" --textfile watch.prom "$@" 2>>watch.err &
  watch=$!
}
stop_watch() {
  kill -TERM "$watch"
  wait "$watch" || fail "watch failed: $(cat watch.err)"
}

# metric NAME [PATTERN]: the sum of the series of microflow_watch_NAME whose lines match.
metric() {
  awk -v name="microflow_watch_$1{" -v pattern="${2:-}" \
    'index($0, name) == 1 && $0 ~ pattern { sum += $NF } END { printf "%.17g\n", sum }' \
    "$([[ -e watch.prom ]] && echo watch.prom || echo /dev/null)"
}

# metric_is CONDITION NAME [PATTERN], where the condition is awk's, on x.
metric_is() {
  [[ ! -v watch ]] || kill -0 "$watch" || fail "watch has ended: $(cat watch.err)"
  awk -v x="$(metric "${@:2}")" "BEGIN { exit !($1) }"
}

# await_more_calls [PATTERN]: waits until the textfile counts calls beyond those that it does now.
await_more_calls() {
  wait_until metric_is "x > $(metric probed_calls_total "$@")" probed_calls_total "$@"
}

# counters_gone_back BEFORE AFTER: prints the counters that are lower or missing in the second file.
counters_gone_back() {
  awk '!/^microflow_watch_[a-z_]*_(total|bucket|sum|count)\{/ { next }
       { value = $NF; $NF = "" }
       NR == FNR { before[$0] = value; next }
       value + 0 >= before[$0] + 0 { delete before[$0] }
       END { for (series in before) print series }' "$1" "$2"
}

# sql_value QUERY [OPTIONS...]: the one value that a query on the folder gives.
sql_value() { microflow query -i "$folder" --csv "$@" | tail -n +2; }
