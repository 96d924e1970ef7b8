# shellcheck shell=bash
# Every mode of `record`, on Debian 12's Linux 6.1 in QEMU.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../kernels/check.sh
source "$TESTS/kernels/check.sh"

check_kernel 6.1 short
