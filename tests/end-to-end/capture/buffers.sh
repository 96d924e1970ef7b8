# shellcheck shell=bash
# Arguments that point to unreadable memory or to long buffers, and what each capture mode stores.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile buffers.cpp -g
# The recorder is stopped while the target works, so it reads memory only after the calls are over.
start_target ./buffers
start_recorder -p "$target" --budget off -e is_null first_byte checksum
work_while_recorder_is_stopped

check_calls 'map(.args.header) == ["0x0", {id: 0}, null]
  and (.[2].incomplete.header.reason | startswith("unreadable at 0x"))' -e is_null

check_calls 'map(.args.text[:8]) == ["end", "eeee", "constant", "bbbbbbbb"]
  and map(.incomplete.text.reason) == [null, "truncated", null, "truncated"]
  and all(.status == "verified")' -e first_byte

check_calls 'map(.args.data | length) == [4095, 4096, 4096, 4096, 4096]
  and map(.incomplete.data.length) == [null, null, 4097, 300000, 300000]
  and map(.status) == ["verified", "verified", "verified", "verified", "diverged"]' -e checksum
check_replay '.verified == 4 and .excluded == {"diverged": 1}' -e checksum
has_text recorder.err 'diverged, left out: returned .* Try --capture hold'
microflow report --calls --verbose -e checksum >calls.txt
has_text calls.txt 'bbb"\.\.\. \(length 300000\)'

# stored_bytes: every blob that came from the target, as text.
stored_bytes() {
  sqlite3 microflow.data 'SELECT hex(at_entry) || hex(at_exit) FROM call_buffers
    UNION ALL SELECT hex(registers) FROM calls' | basenc --base16 -d | tr -cd '[:print:]'
}
rows() { sqlite3 microflow.data "SELECT count(*) FROM $1"; }

record_work ./buffers -e keeps_secret --capture live
[[ $(stored_bytes) == *hunter2* ]]
record_work ./buffers -e keeps_secret --capture args
check_calls '.[0].args.name == "alice"'
[[ $(stored_bytes) != *hunter2* && $(rows pages) == 0 && $(rows object_chunks) == 0 ]]
has_text recorder.err 'with 6 B of the memory that they name'
record_work ./buffers -e keeps_secret --capture none
check_report '.completed == 1'
[[ $(rows calls) == 0 && $(rows pages) == 0 && $(rows object_chunks) == 0 ]]
has_text recorder.err 'no process memory'
