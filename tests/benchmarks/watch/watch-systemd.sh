# shellcheck shell=bash
# The package's unit watches Debian's Redis across a restart, under real systemd in QEMU.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/bench.sh
source "$TESTS/lib/bench.sh"

env -u MAKEFLAGS make --silent -C "$TESTS/.." dist kernels \
  BUILD="$(realpath --relative-to="$TESTS/.." "$BUILD")"
dpkg-deb --extract "$BUILD"/perf-microflow_*.deb package
cp "$TESTS/kernels/systemd.sh" .
for guest in '6.1 as-shipped' '6.12 least'; do
  rm -f journal.txt unit.txt report.json
  GUEST_AS_INIT=1 timeout 300 "$TESTS/../scripts/in-kernel" "$BUILD/kernels/${guest% *}" \
    bash systemd.sh boot "${guest#* }" || fail "Linux $guest: $(cat journal.txt)"
  target "Linux $guest: recordings, one for each Redis" "$(jq .files report.json)" 'x == 2'
  target "Linux $guest: warnings in the journal" "$(grep -c warning journal.txt || true)" 'x == 0'
  show 'calls timed' "$(jq '.functions[0].completed' report.json)"
  sed 's/^/  /' unit.txt journal.txt
done
