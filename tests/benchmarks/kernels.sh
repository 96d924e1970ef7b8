# shellcheck shell=bash
# The long form of the tests kernel-6.1 and kernel-6.12: a Redis with 100,000 keys under steady
# load, recorded for 30 s in each mode.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../kernels/check.sh
source "$TESTS/kernels/check.sh"

for version in 6.1 6.12; do
  echo "Linux $version"
  mkdir $version
  cd $version
  check_kernel $version full
  cd ..
done
