// Where a function's declared arguments are, taken together, as it is entered.
#pragma once

#include "model/model.h"

namespace microflow {

std::vector<Piece> argument_pieces(const Signature& signature, Place place);

// The registers that hold arguments. They include rdi if that holds the address of the result.
RegisterMask argument_registers(const Signature& signature);

// Where the stack arguments end, as an offset from rsp. 0 if there are none.
uint64_t stack_arguments_end(const Signature& signature);

// The bits of rax and rdx that the declared result defines, if its place is known.
std::optional<ReturnRegisters> return_mask_of(const Signature& signature);

// Without types, these are the six argument registers, named arg0 and so on. A region's are the
// registers that it reads, under their own names.
std::vector<Parameter> parameters_of(const Function& function);
// Finds a parameter by its name, or as arg0, arg1 and so on.
std::optional<Parameter> find_parameter(const Function& function, const std::string& name);
std::string parameter_names(const Function& function);

}  // namespace microflow
