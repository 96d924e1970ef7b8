# shellcheck shell=bash
# `snippet` assembles and runs text in either syntax, and names what is wrong with it.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"

microflow snippet 'imul rax, rax; add rax, rbx' --json >snippet.json
check snippet.json '.instructions == 2 and .copies == 200 and (.notes | length) == 0
  and (.cycles | type) == "number" and (.ns | type) == "number"'
microflow snippet 'imul rax, rbx, 3' >snippet.txt
has_text snippet.txt 'cycles, .* this is their throughput'

echo 'a file with a byte order mark, CRLF, a comment and a label, in AT&T syntax'
printf '\xef\xbb\xbf# count down\r\nmovl %s, %%ecx\r\nagain: decl %%ecx\r\njnz again' "\$3" >loop.s
microflow snippet -f loop.s --branch cold --json >snippet.json
check snippet.json '.instructions == 3'

echo 'the set-up runs first, also for the registers that throughput mode brings in'
chase='mov rax, [rax]'
expect_error 'invalid memory access at .*mov rax' microflow snippet "$chase"
microflow snippet "$chase" --setup 'mov [rdi], rdi; mov rax, rdi' --mode throughput --json \
  >snippet.json
check snippet.json '.copies % 12 == 0'

expect_error 'snippet:2: Error: no such instruction: .frobnicate' \
  microflow snippet $'nop\nfrobnicate'
expect_error 'undefined reference to .elsewhere' microflow snippet 'jmp elsewhere'
expect_error 'an arithmetic error at .*div rcx' microflow snippet 'div rcx'
expect_error 'an illegal instruction' microflow snippet ud2
expect_error 'system call write' microflow snippet 'mov eax, 1; mov edi, 1; mov edx, 1; syscall'
expect_error 'still running' microflow snippet 'again: jmp again'
expect_error 'has a .ret' microflow snippet 'nop; ret'
expect_error 'has data, in .data' microflow snippet 'nop; .data; .long 1'
expect_error 'the limit is 65.5 kB' microflow snippet '.fill 100000, 1, 0x90'
expect_error 'has no instructions' microflow snippet '# nothing'
expect_error 'can use only rax' microflow snippet 'mul rcx' --mode throughput
expect_error 'either TEXT or -f' microflow snippet
iconv -t UTF-16 loop.s >wide.s
expect_error 'not text in ASCII or UTF-8' microflow snippet -f wide.s
