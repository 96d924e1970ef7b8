// Functions that do nothing, one for each kind of instruction that can start the clock.
	.intel_syntax noprefix

.macro stub kind, first:vararg
	.text
	.balign 64
\kind\()_entry:
	test edi, edi
\kind\()_start:
	\first
.endm

.macro end_stub kind
\kind\()_return:
	ret
	.section .data.rel.ro
	.quad \kind\()_entry, \kind\()_start, \kind\()_return
.endm

	.section .data.rel.ro
	.balign 8
	.globl microflow_calibration_stubs
	.hidden microflow_calibration_stubs
microflow_calibration_stubs:	// in the order of ProbeKind

	stub push, push rbx
	pop rbx
	end_stub push

	stub branch, jz branch_return
	end_stub branch

	stub jump, jmp jump_return
	end_stub jump

	stub call, call callee
	end_stub call
	.text
callee:
	ret

	stub nop, nop
	end_stub nop

	stub stepped, mov eax, edi
	end_stub stepped

	.section .note.GNU-stack, "", @progbits
