# shellcheck shell=bash
# Usage: kills.sh COUNT
# Runs as root in a guest, and kills a patching recorder that many times.
export TESTS=/share/tests
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/patch.sh
source "$TESTS/lib/patch.sh"

mkdir /tmp/work
cd /tmp/work
cp /share/{perf-microflow,restless,triple} .
PATH=$PWD:$PATH
start_restless plain
# Emulation makes the recorder slow to start, so the kills are spread over a whole run's time.
began=$SECONDS
perf-microflow record -p "$target" -e mix --probes patch --capture none -d 1s
kill_patchers "$1" $(((SECONDS - began + 1) * 1200)) >/share/left.txt
stop_restless
