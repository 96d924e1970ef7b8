#include "recording/merge/strip.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/argument_places.h"

namespace microflow {
namespace {

constexpr const char* kArgumentsStripped =
    "Its arguments and results were stripped from this copy.";

// Keeps only the arguments in the SSE registers. The rest is whatever memcpy last moved through
// them.
std::optional<VectorRegisters> vector_arguments_of(const Call& call, const Function& function) {
  if (!call.vector_registers || !function.signature) return std::nullopt;
  VectorRegisters kept;
  for (const Piece& piece : argument_pieces(*function.signature, Place::kVector)) {
    std::memcpy(kept.xmm.at(piece.where).data(), call.vector_registers->xmm.at(piece.where).data(),
                std::min(piece.size, sizeof(VectorRegister)));
  }
  return kept;
}

void strip_call(Call& call, const Function& function, Strip level) {
  // The reason for a verdict can quote memory.
  call.verdict = {Status::kNotCaptured, "its memory was stripped from this copy"};
  call.buffers.clear();
  call.pages.clear();
  call.tape.reset();
  call.vector_registers = vector_arguments_of(call, function);
  clear_other_registers(call, function);
  if (level != Strip::kArguments) return;
  call.registers = {};
  call.vector_registers.reset();
  call.returned = {};
}

}  // namespace

void clear_other_registers(Call& call, const Function& function) {
  RegisterMask kept = mask_of(kRsp);
  for (const Parameter& parameter : parameters_of(function)) {
    for (const Piece& piece : parameter.pieces)
      kept |= piece.place == Place::kRegister ? mask_of(static_cast<Register>(piece.where)) : 0;
  }
  if (function.signature) kept |= argument_registers(*function.signature);
  call.pass.reset();
  for (uint8_t reg = 0; reg < kRegisterCount; ++reg) {
    if ((kept & mask_of(static_cast<Register>(reg))) == 0) call.registers.general.at(reg) = 0;
  }
  const uint64_t all = ~uint64_t{0};
  const ReturnRegisters mask =
      function.return_mask.value_or(ReturnRegisters{all, function.signature ? all : 0});
  for (size_t index = 0; index < mask.size(); ++index) call.returned.at(index) &= mask.at(index);
}

Strip parse_strip(std::string_view text) {
  Strip level = Strip::kNothing;
  for (const std::string_view field : split(text, ',')) {
    const std::string_view word = trim(field);
    if (word != "memory" && word != "args") fail("'{}' is neither memory nor args", word);
    level = std::max(level, word == "args" ? Strip::kArguments : Strip::kMemory);
  }
  return level;
}

void strip(FunctionSummary& summary, Strip level) {
  if (level == Strip::kNothing) return;
  Function& function = summary.function;
  Run& run = summary.run;
  summary.captured = {};
  for (Call& call : summary.calls) {
    strip_call(call, function, level);
    if (stands_for_production(call.origin)) summary.captured.add(call.verdict);
  }
  if (level == Strip::kArguments) {
    // With no parameters and no result, no reader can take the cleared registers for values.
    function.signature = Signature();
    if (!summary.calls.empty() && std::ranges::count(function.notes, kArgumentsStripped) == 0)
      function.notes.emplace_back(kArgumentsStripped);
  }
  run.capture = std::min(run.capture, CaptureMode::kArgs);
  run.stripped = std::max(run.stripped, level);
}

}  // namespace microflow
