// Functions that do nothing, one for each kind of instruction that can start the clock. There are
// two sets: one for probes on `ret`, and one for uretprobes.
	.intel_syntax noprefix

.macro stub name, first:vararg
	.text
	.balign 64
\name\()_entry:
	test edi, edi
\name\()_start:
	\first
.endm

.macro end_stub name
\name\()_return:
	ret
	.section .data.rel.ro
	.quad \name\()_entry, \name\()_start, \name\()_return
.endm

.macro stubs set	// in the order of ProbeKind
	stub \set\()_push, push rbx
	pop rbx
	end_stub \set\()_push

	stub \set\()_branch, jz \set\()_branch_return
	end_stub \set\()_branch

	stub \set\()_jump, jmp \set\()_jump_return
	end_stub \set\()_jump

	stub \set\()_call, call callee
	end_stub \set\()_call

	stub \set\()_nop, nop
	end_stub \set\()_nop

	stub \set\()_stepped, mov eax, edi
	end_stub \set\()_stepped
.endm

	.text
callee:
	ret

	.section .data.rel.ro
	.balign 8
	.globl microflow_calibration_stubs
	.hidden microflow_calibration_stubs
microflow_calibration_stubs:
	stubs plain
	stubs with_uretprobe

	.section .note.GNU-stack, "", @progbits
