// Where a function's declared arguments are, taken together, as it is entered.
#pragma once

#include "base/signature.h"

namespace microflow {

std::vector<Piece> argument_pieces(const Signature& signature, Place place);

// With rdi, if that holds the address of the result.
RegisterMask argument_registers(const Signature& signature);

// As an offset from rsp, or 0 if none is on the stack.
uint64_t stack_arguments_end(const Signature& signature);

}  // namespace microflow
