# shellcheck shell=bash
# Each call is counted once despite recursion, tail calls, loops back to the first instruction, and
# code that the compiler moved to a .cold part.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile control_flow.c
./control_flow >unprobed.out
objdump -d control_flow >code.txt
has_text code.txt '<tail_direct>:[^>]* jmp [0-9a-f]+ <slow>'
has_text code.txt '<tail_indirect>:[^>]*>[^>]* jmp \*%rax'
has_text code.txt '<has_cold_part.cold>:'

exactly() {
  echo ".completed == $1 and .abandoned == 0 and .unpaired == 0 and .verified == .captured"
}

check_recording() {
  cmp target.out unprobed.out

  check_report "$(exactly 1000) and .nested_probe_cost_ns > 0" -e recursive
  check_calls 'all(.return == .args.arg0)' -e recursive

  check_report "$(exactly 200)" -e tail_direct
  check_calls 'all(.return == (.args.arg0 + 1) * 7)' -e tail_direct

  check_report "$(exactly 200)" -e loops_to_entry
  check_calls 'all(.args.arg0 == 5 and .return == .args.arg1 + 10)' -e loops_to_entry

  check_report "$(exactly 200)" -e has_cold_part
  check_calls 'any(.args.arg0 == 100 and .return == 197)' -e has_cold_part

  check_report "$(exactly 200)" -e overwrites_argument
  check_calls 'any(.args.arg0 == 9 and .return == 5)' -e overwrites_argument

  check_report "$(exactly 200)" -e has_data_inside

  for function in tail_indirect tail_library; do
    check_report '.completed > 0 and .unpaired > 0 and .completed + .unpaired == 500
      and .abandoned == 0 and .verified == .captured' -e $function
  done
  check_calls 'all(.return == (.args.arg0 + 1) * 7)' -e tail_indirect
  check_calls 'all(.return == 12345)' -e tail_library
}

functions=(recursive tail_direct loops_to_entry has_cold_part overwrites_argument has_data_inside
  tail_indirect tail_library)
record_work ./control_flow -e "${functions[@]}" slow
check_recording
check_report "$(exactly 900)" -e slow

expect_error 'cold part' microflow record -e has_cold_part.cold -- ./control_flow

# Without symbols for them, the cold part and the tail callee are found through the unwind table.
compile control_flow.c "${functions[@]/#/-Wl,--export-dynamic-symbol=}" -s
record_work ./control_flow -e "${functions[@]}"
check_recording
