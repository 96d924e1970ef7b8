# shellcheck shell=bash
# What a planted wrong path does to a call, in the model and on the real CPU. The model's figure
# is the one that `explain` prints. The measured one compares two inputs with the same right path,
# of which only one has the wrong path do anything.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/explain.sh
source "$TESTS/lib/explain.sh"
need_privilege
export MICROFLOW_FINISH_LIMIT=60s

compile wrong_paths.c -g
for function in prefetching polluting; do
  for input in planted twin; do record_wrong_path $function $input 500; done
  # The speed of memory drifts, so the two take turns.
  for _ in 1 2 3; do
    for input in planted twin; do explain_wrong_path $function $input; done
    jq -rs '[.[0].cycles.measured / .[1].cycles.measured,
      1 / (1 - .[0].mispredictions.cost.wrong_path)
      | 100 * . - 100 | round] | join(" ")' planted.json twin.json
  done >changes.txt
  measured=$(cut -d ' ' -f 1 changes.txt | median)
  modelled=$(cut -d ' ' -f 2 changes.txt | median)
  show "$function: change of the time in %, measured and modelled" "$measured $modelled"
  target "$function: the product of the two changes" $((measured * modelled)) 'x > 0'
  target "$function: points between them" $((measured - modelled)) 'x >= -15 && x <= 15'
done
