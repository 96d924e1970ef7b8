/* One block of code that runs at any address, with entry.S first. */
SECTIONS {
  .text 0 : { *(.text.entry) *(.text .text.* .rodata .rodata.*) }
  /DISCARD/ : { *(.eh_frame .comment .note.*) }
}
