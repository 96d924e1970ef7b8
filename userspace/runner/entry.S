// The parts of the runner that C++ cannot say.
#include <asm/unistd.h>

	.intel_syntax noprefix

// Offsets into CallInput and CallOutput; call.cpp checks them.
#define IN_REGISTER(n) call_input + 8 * n
#define IN_XMM(n) call_input + 128 + 16 * n
#define IN_MXCSR call_input + 256
#define IN_ENTRY call_input + 264
#define IN_EXTRA_CALLS call_input + 280
#define OUT_RAX call_output
#define OUT_RDX call_output + 8
#define OUT_XMM(n) call_output + 16 + 16 * n
#define OUT_START call_output + 48
#define OUT_END call_output + 56
#define OUT_SEGMENT call_output + 64

#define FUNCTION(name) .globl name; name:

	.text

FUNCTION(_start)
	mov rdi, rsp
	lea rsp, [rip + stack_top]
	call runner_main

FUNCTION(system_call_gate)
	mov rax, rdi
	mov rdi, rsi
	mov rsi, rdx
	mov rdx, rcx
	mov r10, r8
	mov r8, r9
	mov r9, [rsp + 8]
gate:
	syscall
FUNCTION(after_gate_instruction)
	ret

FUNCTION(return_from_signal)
	mov eax, __NR_rt_sigreturn
	jmp gate

// The compiler emits calls to these two.
FUNCTION(memcpy)
	mov rax, rdi
	mov rcx, rdx
	rep movsb
	ret

FUNCTION(memset)
	mov r8, rdi
	mov eax, esi
	mov rcx, rdx
	rep stosb
	mov rax, r8
	ret

	.balign 64
FUNCTION(empty_function)
	ret

.macro save_runner
	.irp register, rbx, rbp, r12, r13, r14, r15
	push \register
	.endr
	mov [rip + runner_stack_pointer], rsp
.endm

.macro start_clock
	// The stores that restored memory must not still be draining when the clock starts.
	mfence
	lfence
	rdtsc
	lfence
	mov [rip + OUT_START], eax
	mov [rip + OUT_START + 4], edx
.endm

// Makes the call in call_input, and fills in call_output.
	.balign 64
FUNCTION(enter_call)
	// Fills the branch history, so that a call meets the predictor in the place where its warm-ups
	// did, whatever conditioning came between.
	mov ecx, 320
1:	dec ecx
	jnz 1b
	save_runner
	fninit
	ldmxcsr [rip + IN_MXCSR]
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups xmm\n, [rip + IN_XMM(\n)]
	.endr
	mov rcx, [rip + IN_REGISTER(1)]
	mov rbx, [rip + IN_REGISTER(3)]
	mov rsp, [rip + IN_REGISTER(4)]
	add rsp, 8	// so that the call pushes its return address where production's was
	mov rbp, [rip + IN_REGISTER(5)]
	mov rsi, [rip + IN_REGISTER(6)]
	mov rdi, [rip + IN_REGISTER(7)]
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov r\n, [rip + IN_REGISTER(\n)]
	.endr

	mov eax, 1
	mov es, eax
	cmp qword ptr [rip + IN_EXTRA_CALLS], 0
	jne back_to_back

	start_clock
	mov rax, [rip + IN_REGISTER(0)]
	mov rdx, [rip + IN_REGISTER(2)]
	call [rip + IN_ENTRY]
stop_clock:
	mov rsi, rax
	mov rdi, rdx
	lfence
	rdtsc
	lfence

	mov [rip + OUT_END], eax
	mov [rip + OUT_END + 4], edx
	mov eax, es
	mov [rip + OUT_SEGMENT], rax
	mov [rip + OUT_RAX], rsi
	mov [rip + OUT_RDX], rdi
	movups [rip + OUT_XMM(0)], xmm0
	movups [rip + OUT_XMM(1)], xmm1
	// Falls through.

// Returns from enter_call or resume_call. A signal handler may call this.
FUNCTION(leave_call)
	mov rsp, [rip + runner_stack_pointer]
	push 0	// clears the direction, trap and alignment-check flags
	popfq
	.irp register, r15, r14, r13, r12, rbp, rbx
	pop \register
	.endr
	ret

// No call waits for the result of the one before, so they overlap as far as the CPU lets them.
back_to_back:
	start_clock
	.balign 32
1:	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups xmm\n, [rip + IN_XMM(\n)]
	.endr
	mov rax, [rip + IN_REGISTER(0)]
	mov rcx, [rip + IN_REGISTER(1)]
	mov rdx, [rip + IN_REGISTER(2)]
	mov rsi, [rip + IN_REGISTER(6)]
	mov rdi, [rip + IN_REGISTER(7)]
	mov r8, [rip + IN_REGISTER(8)]
	mov r9, [rip + IN_REGISTER(9)]
	call [rip + IN_ENTRY]
	sub qword ptr [rip + IN_EXTRA_CALLS], 1
	jnc 1b
	jmp stop_clock

// Goes on from the signal frame whose ucontext is at rdi.
FUNCTION(resume_call)
	save_runner
	mov rsp, rdi
	jmp return_from_signal

	.bss
	.balign 64
runner_stack_pointer:
	.skip 64
	.skip 65536
stack_top:
	.skip 64

	.section .note.GNU-stack, "", @progbits
