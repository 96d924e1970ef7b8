# shellcheck shell=bash
# `diff` of two large text files, against NumPy's loadtxt and SciPy's ks_2samp.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"

cat >peer.py <<'PYTHON'
import sys, numpy, scipy.stats
print(scipy.stats.ks_2samp(numpy.loadtxt(sys.argv[1]), numpy.loadtxt(sys.argv[2])).statistic)
PYTHON

# lognormal SEED FORMAT
lognormal() {
  awk -v seed="$1" -v format="$2\n" 'BEGIN {
    srand(seed)
    for (i = 0; i < 1e7; ++i)
      printf format, 1000 * exp(0.5 * sqrt(-2 * log(1 - rand())) * cos(6.283185307 * rand()))
  }'
}

# timed NAME COMMAND...: adds its seconds and its peak in kB to NAME.times.
timed() {
  local began=$EPOCHREALTIME
  /usr/bin/time -f %M -o peak "${@:2}" >"$1.out"
  echo "$(calculate "$EPOCHREALTIME - $began") $(<peak)" >>"$1.times"
}
seconds_of() { cut -d ' ' -f 1 "$1.times" | median; }
megabytes_of() { calculate "$(cut -d ' ' -f 2 "$1.times" | sort -n | tail -n 1) * 1.024 / 1000"; }

for format in %.0f %.6f; do
  lognormal 1 $format >a.txt &
  lognormal 2 $format >b.txt
  wait
  for side in a b; do head -n 1000000 $side.txt >$side-small.txt; done
  rm -f ./*.times
  for _ in 1 2 3; do
    timed large perf-microflow diff a.txt b.txt --json
    timed small perf-microflow diff a-small.txt b-small.txt --json
    timed peer /usr/bin/python3 peer.py a.txt b.txt
  done
  check large.out ".comparisons[0].tests.kolmogorov_smirnov.statistic - $(<peer.out) | fabs < 1e-12"
  show "10 million a side as $format: our seconds, and the peer's" \
    "$(seconds_of large) $(seconds_of peer)"
  target "$format: times as fast" \
    "$(calculate "$(seconds_of peer) / $(seconds_of large)")" 'x >= 5'
  target "$format: peak memory in MB (the peer's: $(megabytes_of peer))" \
    "$(megabytes_of large)" 'x < 400'
  target "$format: time, over that for 1 million" \
    "$(calculate "$(seconds_of large) / $(seconds_of small)")" 'x <= 13'
done
