# shellcheck shell=bash disable=SC2016 # jq's and awk's variables
# Thirty minutes of `watch` on a busy Redis that is restarted every minute and upgraded once, with
# Prometheus scraping it, and one spike. NEW_REDIS is the build to upgrade to; without it, that is
# Debian's with another build ID.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../../lib/watch.sh
source "$TESTS/lib/watch.sh"
need_privilege

minutes=${SOAK_MINUTES:-30}
keep_bytes=$((4 << 20))
port=$((20000 + RANDOM % 10000))
old=$(realpath "$(command -v redis-server)")
if [[ -z ${NEW_REDIS:-} ]]; then
  NEW_REDIS=$PWD/new-redis
  printf '\4\0\0\0\24\0\0\0\3\0\0\0GNU\0%020d' 1 >note
  objcopy --update-section .note.gnu.build-id=note "$old" "$NEW_REDIS"
fi

start_busy_redis() {
  ln -sf "$1" "$service_name"
  "./$service_name" --bind 127.0.0.1 --port $port --save '' --enable-debug-command yes >redis.log &
  service=$!
  wait_for_text $service redis.log 'Ready to accept'
  timeout 90 redis-benchmark -h 127.0.0.1 -p $port -n 100000000 -c 10 -q -r 100000 -t get \
    &>/dev/null &
}

# Adds a line: the minute, resident MB, anonymous and BPF MB, descriptors, the folder's bytes, and
# the MB of its share of mapped files.
sample() {
  local pids
  pids="$watch $(pgrep --parent "$watch" || true)"
  for pid in $pids; do
    awk '$1 == "VmRSS:" { print "rss", $2 * 1024 / 1e6 }' "/proc/$pid/status" || true
    awk '$1 == "Pss_File:" { print "files", $2 * 1024 / 1e6 }' "/proc/$pid/smaps_rollup" || true
    echo "fds $(find "/proc/$pid/fd" -type l | wc -l)"
  done 2>/dev/null | awk -v minute="$minute" -v own="$(metric memory_bytes)" \
    -v folder="$(du --summarize --block-size=1 $folder | cut -f 1)" \
    '{ sum[$1] += $2 }
     END { print minute, sum["rss"], own / 1e6, sum["fds"], folder, sum["files"] }' >>samples.txt
  # These links keep every file as it was before any thinning.
  cp --link --no-clobber $folder/*.data unpruned 2>/dev/null || true
}

prometheus-node-exporter --web.listen-address "127.0.0.1:$((port + 1))" --collector.textfile \
  --collector.disable-defaults --collector.textfile.directory . &>exporter.log &
cat >prometheus.yml <<END
rule_files: [$TESTS/../deploy/prometheus/alerts.yml]
scrape_configs:
  - {job_name: node, scrape_interval: 5s, static_configs: [{targets: ['127.0.0.1:$((port + 1))']}]}
END
prometheus --config.file prometheus.yml --storage.tsdb.path tsdb \
  --web.listen-address "127.0.0.1:$((port + 2))" &>prometheus.log &
ask_prometheus() {
  curl --silent --fail --noproxy '*' "http://127.0.0.1:$((port + 2))/api/v1/query" \
    --data-urlencode "query=$1" --data "time=${2:-$EPOCHSECONDS}"
}
one_value() { ask_prometheus "$@" | jq -r '.data.result[0].value[1] // 0'; }

mkdir unpruned $folder
start_watch --name "$service_name" -e call --tail p99.9 --keep $keep_bytes
for ((minute = 0; minute < minutes; minute++)); do
  start_busy_redis "$( ((2 * minute < minutes)) && echo "$old" || echo "$NEW_REDIS")"
  for step in {1..20}; do
    sleep 2.97
    sample
    if ((minute == minutes / 4 && step == 10)); then
      spike=$EPOCHSECONDS
      redis-cli -h 127.0.0.1 -p $port debug sleep 0.3 >/dev/null
    fi
  done
  ((minute + 1 == minutes)) || stop_service
done
stop_watch
ended=$EPOCHSECONDS
stop_service 2>/dev/null
sleep 12

microflow query -i unpruned --csv "SELECT (started_unix_ns
  - lag(started_unix_ns + duration_ns) OVER (ORDER BY started_unix_ns)) / 1e9 FROM runs" |
  grep '^[0-9]' | sort -g >gaps.txt
show "gaps: their number, and the median, s" "$(wc -l <gaps.txt) $(calculate "$(median <gaps.txt)")"
target 'the longest gap, s' "$(calculate "$(tail -n 1 gaps.txt)")" 'x <= 2'
column() { awk "${2:-1} { print \$$1 }" samples.txt; }
most() { sort -g | tail -n 1; }
first="\$1 >= $((minutes / 2)) && \$1 < $((minutes * 2 / 3))" last="\$1 >= $((minutes * 5 / 6))"
show 'resident memory: the median with the old build, MB' \
  "$(column 2 "\$1 < $((minutes / 2))" | median)"
show 'with the new build: early and late, MB' \
  "$(column 2 "$first" | median) $(column 2 "$last" | median)"
target 'the most resident memory, MB' "$(column 2 | most)" 'x < 100'
target 'the most anonymous and BPF memory, MB' "$(column 3 | most)" 'x < 100'
target 'the most of that with its mapped files, MB' "$(column '3 + $6' | most)" 'x < 100'
target 'growth of resident memory with the new build, MB' \
  "$(calculate "$(column 2 "$last" | median) - $(column 2 "$first" | median)")" 'x < 2'
target "growth of its $(column 4 "$first" | median) descriptors" \
  "$(calculate "$(column 4 "$last" | median) - $(column 4 "$first" | median)")" 'x <= 2'
target 'the largest folder, as a share of --keep' \
  "$(calculate "$(column 5 | most) / $keep_bytes")" 'x <= 1'
show 'files thinned, and removed' \
  "$(metric pruned_files_total thinned) $(metric pruned_files_total removed)"
for file in unpruned/*.data; do
  microflow report -i "$file" --json | jq '100 * .functions[0].overhead_fraction'
done >overheads.txt
target 'the highest modelled cost in one file, %' "$(calculate "$(most <overheads.txt)")" 'x <= 1'
show 'CPU time of watch, % of one CPU' \
  "$(calculate "100 * $(metric cpu_seconds_total) / $(metric recorded_seconds_total)")"

promtool check metrics <watch.prom
target 'scrapes that failed, or counters that went back' "$(one_value "
  sum(sum_over_time(node_textfile_scrape_error[1h])) + sum(sum_over_time((1 - up)[25m:5s]))
  + sum(resets(microflow_watch_latency_seconds_bucket[1h]))")" 'x == 0'
# compare_p99 LABEL PROMQL-OF-BUCKETS REPORT-OPTIONS...
compare_p99() {
  local theirs ours
  theirs=$(one_value "1e9 * histogram_quantile(0.99, sum by (le) ($2))" $((ended + 10)))
  ours=$(microflow report "${@:3}" --json | jq '.functions[0].latency_ns.p99')
  target "p99 of $1: histogram_quantile over report's $ours ns" \
    "$(calculate "$theirs / $ours")" 'x >= 0.95 && x <= 1.05'
}
compare_p99 'the whole time' microflow_watch_latency_seconds_bucket -i unpruned
compare_p99 'the last 5 minutes' 'rate(microflow_watch_latency_seconds_bucket[310s])' \
  -i $folder --since "@$((ended - 300))"
empty_panels=0
while read -r expression; do
  ask_prometheus "$expression" "$ended" >panel.json
  is_true panel.json '.data.result != []' || empty_panels=$((empty_panels + 1))
done < <(jq -r --arg target "$service_name" '.panels[].targets[].expr | gsub("\\$target"; $target)
  | gsub("\\$instance"; ".*") | gsub("\\$function"; "call") | gsub("\\$__rate_interval"; "1m")' \
  "$TESTS/../deploy/grafana/dashboard.json")
target "the dashboard's queries that give nothing" $empty_panels 'x == 0'
show 'alerts that fired' "$(ask_prometheus 'count_over_time(ALERTS{alertstate="firing"}[1h])' |
  jq -r '[.data.result[].metric | "\(.alertname) \(.cause // "")"] | join(", ")')"

microflow report -i $folder --tails --since "$((minutes + 1))m" --json >tails.json
target 'the spike comes first, with its time and cause' "$(jq --argjson at "$spike" '.tails[0]
  | if .cause == "blocked" and .latency_ns > 3e8 and .stack[0] == "debugCommand"
    and (.unix_ns / 1e9 - $at | fabs) < 2 then 1 else 0 end' tails.json)" 'x == 1'
microflow report -i $folder --tails --since "$((minutes + 1))m" | sed -n '1,14s/^/  /p'
grep warning watch.err || true
[[ -z ${SOAK_KEEP:-} ]] || cp -r . "$SOAK_KEEP"
