# shellcheck shell=bash disable=SC2016 # the unit's shell expands them
# Runs in a guest, first as process 1 with `boot`, and then as a service with `test`. It installs
# the package's files in /usr/local, and watches Debian's Redis unit with the unit that we ship.
# The second argument is `as-shipped`, or `least` to take CAP_SYS_ADMIN away.
set -euo pipefail
unit=perf-microflow-watch@redis-server

boot() {
  mkdir /tmp/etc
  cp -a /etc/{passwd,group,nsswitch.conf,ld.so.cache,os-release,redis,alternatives} /tmp/etc
  mount -t tmpfs -o mode=755 none /etc
  cp -a /tmp/etc/. /etc
  mount -t tmpfs -o mode=755 none /usr/local
  cp -r package/usr/. /usr/local
  mkdir -p /run /etc/{perf-microflow,systemd/system/$unit.service.d} /var/{lib,log}/redis \
    /var/lib/prometheus/node-exporter
  chown redis: /var/{lib,log}/redis
  systemd-id128 new >/etc/machine-id
  # Emulated probes are so slow that the default budget would hardly time a call.
  sed 's/^OPTIONS=/&--budget 30% /' /usr/local/share/perf-microflow/systemd/example.conf \
    >/etc/perf-microflow/redis-server.conf
  if [[ $1 == least ]]; then
    ln -s /dev/null "/etc/systemd/system/$unit.service.d/debian-kernel.conf"
    echo 2 >/proc/sys/kernel/perf_event_paranoid
  fi
  cat >/etc/systemd/system/test.service <<'END'
[Service]
Type=oneshot
WorkingDirectory=/share
ExecStart=bash -c 'bash systemd.sh test >/dev/ttyS1 2>&1; echo $$? >/dev/ttyS2; busybox poweroff -f'
END
  exec /lib/systemd/systemd --unit=test.service
}

# await_calls: makes calls until the textfile has counted some more.
await_calls() {
  local before
  before=$(completed)
  for _ in {1..40}; do
    redis-benchmark -h 127.0.0.1 -n 500 -c 1 -t get -q >/dev/null
    (($(completed) <= before)) || return 0
  done
  return 1
}
completed() {
  cat /var/lib/prometheus/node-exporter/*.prom 2>/dev/null |
    awk '/outcome="completed"/ { sum += $NF } END { print sum + 0 }'
}

run_test() {
  trap 'journalctl --no-pager --output cat --unit $unit >journal.txt; sync' EXIT
  systemd-analyze verify --man=no $unit.service
  systemctl start redis-server $unit
  await_calls
  systemctl restart redis-server
  await_calls
  await_calls
  systemctl show $unit --property CapabilityBoundingSet,MemoryCurrent,NRestarts >unit.txt
  systemctl stop $unit
  [[ $(systemctl show $unit --property Result --value) == success ]]
  /usr/local/bin/perf-microflow report -i /var/lib/perf-microflow/redis-server --json >report.json
}

if [[ $1 == boot ]]; then boot "$2"; else run_test; fi
