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
#define OUT_MXCSR call_output + 72
#define OUT_X87(n) call_output + 80 + 16 * n
#define OUT_REGISTER(n) call_output + 112 + 8 * n
// And into RegionInput.
#define IN_UPPER_HALF(n) region_input + 512 + 16 * n
#define IN_FLAGS region_input + 768
#define IN_HAS_AVX region_input + 776
#define IN_HAS_UPPER_HALVES region_input + 777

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

.macro stop_clock
	lfence
	rdtsc
	lfence
	mov [rip + OUT_END], eax
	mov [rip + OUT_END + 4], edx
.endm

// Fills the branch history, so that a call meets the predictor in the place where its warm-ups did,
// whatever conditioning came between.
.macro fill_history
	mov ecx, 320
1:	dec ecx
	jnz 1b
.endm

// All but rax and rdx, which reading the clock overwrites. It changes no flags.
.macro load_registers
	ldmxcsr [rip + IN_MXCSR]
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups xmm\n, [rip + IN_XMM(\n)]
	.endr
	mov rcx, [rip + IN_REGISTER(1)]
	mov rbx, [rip + IN_REGISTER(3)]
	mov rsp, [rip + IN_REGISTER(4)]
	mov rbp, [rip + IN_REGISTER(5)]
	mov rsi, [rip + IN_REGISTER(6)]
	mov rdi, [rip + IN_REGISTER(7)]
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov r\n, [rip + IN_REGISTER(\n)]
	.endr

	mov eax, 1
	mov es, eax
.endm

// Makes the call in call_input, and fills in call_output.
	.balign 64
FUNCTION(enter_call)
	fill_history
	save_runner
	fninit
	load_registers
	add rsp, 8	// so that the call pushes its return address where production's was
	cmp qword ptr [rip + IN_EXTRA_CALLS], 0
	jne back_to_back

	start_clock
	mov rax, [rip + IN_REGISTER(0)]
	mov rdx, [rip + IN_REGISTER(2)]
	call [rip + IN_ENTRY]
returned:
	mov rsi, rax
	mov rdi, rdx
	stop_clock
store_results:
	mov eax, es
	mov [rip + OUT_SEGMENT], rax
	mov [rip + OUT_RAX], rsi
	mov [rip + OUT_RDX], rdi
	movups [rip + OUT_XMM(0)], xmm0
	movups [rip + OUT_XMM(1)], xmm1
	stmxcsr [rip + OUT_MXCSR]
	// An empty register is stored as a NaN, which is always the same.
	fstp tbyte ptr [rip + OUT_X87(0)]
	fstp tbyte ptr [rip + OUT_X87(1)]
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
	jmp returned

// Like enter_call, for a pass through a region. It writes nothing on the pass's stack, whose red
// zone may be in use.
	.balign 64
FUNCTION(enter_region)
	save_runner
	cmp byte ptr [rip + IN_HAS_AVX], 0
	je 2f
	vzeroupper
2:	fxrstor64 [rip + region_input]
	cmp byte ptr [rip + IN_HAS_UPPER_HALVES], 0
	je 3f
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vinsertf128 ymm\n, ymm\n, [rip + IN_UPPER_HALF(\n)], 1
	.endr
3:	fill_history
	push qword ptr [rip + IN_FLAGS]
	popfq
	load_registers
	start_clock
	mov rax, [rip + IN_REGISTER(0)]
	mov rdx, [rip + IN_REGISTER(2)]
	jmp [rip + IN_ENTRY]

FUNCTION(leave_region)
	mov [rip + OUT_REGISTER(0)], rax
FUNCTION(leave_region_with_rax_saved)
	mov [rip + OUT_REGISTER(2)], rdx
	stop_clock
	mov [rip + OUT_REGISTER(1)], rcx
	mov [rip + OUT_REGISTER(3)], rbx
	mov [rip + OUT_REGISTER(4)], rsp
	mov [rip + OUT_REGISTER(5)], rbp
	mov [rip + OUT_REGISTER(6)], rsi
	mov [rip + OUT_REGISTER(7)], rdi
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov [rip + OUT_REGISTER(\n)], r\n
	.endr
	cmp byte ptr [rip + IN_HAS_AVX], 0
	je store_results
	vzeroupper
	jmp store_results

// Goes on from the signal frame whose ucontext is at rdi.
FUNCTION(resume_call)
	save_runner
	mov rsp, rdi
	jmp return_from_signal

// Stands in for a `syscall` instruction, and then goes on at rcx. Like that instruction, it keeps
// the flags, the stack and every register but rax, rcx and r11.
FUNCTION(play_without_trap)
	mov [rip + suspended_call], rsp
	mov [rip + suspended_call + 8], rcx
	lea rsp, [rip + player_stack_top]
	pushfq
	.irp register, r9, r8, r10, rdx, rsi, rdi, rax
	push \register
	.endr
	cld
	mov rdi, rsp
	call play_from_shortcut
	movzx ecx, al
	.irp register, rax, rdi, rsi, rdx, r10, r8, r9
	pop \register
	.endr
	popfq
	mov rsp, [rip + suspended_call]
	jrcxz 1f
	jmp [rip + suspended_call + 8]
1:	syscall	// It is not on the tape, so let it trap.
	jmp [rip + suspended_call + 8]

	.bss
	.balign 64
suspended_call:
	.skip 64
	.skip 8192
player_stack_top:
	.balign 64
runner_stack_pointer:
	.skip 64
	.skip 65536
stack_top:
	.skip 64

	.section .note.GNU-stack, "", @progbits
