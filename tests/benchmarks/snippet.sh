# shellcheck shell=bash
# `snippet` on instructions whose latency is the same on all recent x86-64 CPUs.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"

cycles() { calculate "$(microflow snippet "$@" --json | jq .cycles)"; }
target 'a dependent imul, cycles' "$(cycles 'imul rax, rax')" 'x >= 2.85 && x <= 3.15'
target 'a dependent L1 load, cycles' \
  "$(cycles 'mov rax, [rax]' --setup 'mov [rdi], rdi; mov rax, rdi')" \
  'x >= 3.8 && x <= 4.2 || x >= 4.75 && x <= 5.25'
show 'the same imul in throughput mode' "$(cycles 'imul rax, rax' --mode throughput)"
show 'a dependent load from DRAM' "$(cycles 'mov rax, [rdi + rax]; add rdi, 4416' --cache dram)"
