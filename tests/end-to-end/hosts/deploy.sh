# shellcheck shell=bash
# The alert rules do what they say, and every metric that they and the dashboard use exists.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"

deploy=$TESTS/../deploy
cp "$deploy/prometheus/alerts.yml" "$(fixture alerts-test.yml)" .
promtool check rules alerts.yml
promtool test rules alerts-test.yml

jq '{groups: [{name: "dashboard", rules: [.panels[].targets[]
  | {record: "panel", expr: (.expr | gsub("\\$__rate_interval"; "1m"))}]}]}' \
  "$deploy/grafana/dashboard.json" >panels.yml
promtool check rules --lint=none panels.yml

grep -ohE 'microflow_watch_[a-z_]+' alerts.yml "$deploy/grafana/dashboard.json" |
  sed -E 's/_(bucket|count)$//' | sort -u >used.txt
(($(wc -l <used.txt) > 10))
while read -r name; do grep -qaF "$name" "$BUILD/bin/perf-microflow"; done <used.txt
