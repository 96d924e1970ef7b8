// The two routines that stubs call. They keep every register and the flags, and read the clock as
// close to the program's own code as they can. A stub has pushed rcx and rsi, and rsi is its Site.
	.intel_syntax noprefix
	.section .text.entry, "ax"

// Completes a SavedRegisters, and points rdi to it. r8d gets what eax has.
.macro save_rest
	push rdi
	push r8
	mov r8d, eax
	lahf
	seto al
	push rax
	.irp register, r9, r10, r11, rbx, rbp, r12, r13, r14, r15
	push \register
	.endr
	mov rdi, rsp
.endm

.macro restore_rest
	add rsp, 6 * 8	// the C++ code has kept those six
	.irp register, r11, r10, r9, rax
	pop \register
	.endr
	add al, 0x7f	// sets the overflow flag as it was
	sahf
	pop r8
	pop rdi
.endm

	push rax
	push rdx
	save_rest
	call on_entry
	mov rcx, rax
	restore_rest
	jrcxz 1f
	lfence
	rdtsc
	lfence
	mov [rcx], eax
	mov [rcx + 4], edx
1:	pop rdx
	pop rax
	ret

	.org 256	// kLeaveOffset
	push rax
	push rdx
	rdtscp
	save_rest
	call on_exit_site
	restore_rest
	pop rdx
	pop rax
	ret

// Goes to the doorbell at rdx, with rcx more bytes on the stack and the zero flag set. The code
// there returns to our caller.
	.globl jump_to_doorbell
	.hidden jump_to_doorbell
jump_to_doorbell:
	sub rsp, rcx
	xor eax, eax
	jmp rdx

	.section .note.GNU-stack, "", @progbits
