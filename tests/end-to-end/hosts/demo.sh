# shellcheck shell=bash
# The demo, with and without privilege, and the status line that a terminal gets.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

mkdir -p build/bin build/demo
cp "$BUILD/bin/perf-microflow" build/bin
cp "$BUILD"/demo/order-book{,-branchy} build/demo
cp "$TESTS/../scripts/demo" .

TERM=xterm script --quiet --return --command './demo build' terminal.txt >/dev/null
has_text terminal.txt 'looking for handlers: .* over .* lost to slow calls .* handle '
has_text terminal.txt 'recording: [0-9.]+ s, [0-9,]+ calls timed'
has_text terminal.txt '\[#* *\] checking'
has_text terminal.txt 'production .* best .* fitted .* adverse .* captured calls verified'
has_text terminal.txt 'best: .* p50 .* verified in both builds.* B: order-book-branchy'
check_replay '.verified > 0' -i build/demo/microflow.data -r 1

if ((EUID == 0)); then
  chmod -R a+rwX .
  status=0
  as_nobody ./demo build >unprivileged.txt 2>&1 || status=$?
  ((status == 2))
  has_text unprivileged.txt 'sudo scripts/bootstrap demo'
fi
