#include "base/argument_places.h"

#include <algorithm>

namespace microflow {

std::vector<Piece> argument_pieces(const Signature& signature, Place place) {
  std::vector<Piece> pieces;
  for (const Parameter& parameter : signature.parameters) {
    for (const Piece& piece : parameter.pieces) {
      if (piece.place == place) pieces.push_back(piece);
    }
  }
  return pieces;
}

RegisterMask argument_registers(const Signature& signature) {
  RegisterMask mask = signature.result.is_indirect ? mask_of(kRdi) : 0;
  for (const Piece& piece : argument_pieces(signature, Place::kRegister))
    mask |= mask_of(static_cast<Register>(piece.where));
  return mask;
}

uint64_t stack_arguments_end(const Signature& signature) {
  uint64_t end = 0;
  for (const Piece& piece : argument_pieces(signature, Place::kStack))
    end = std::max(end, piece.where + piece.size);
  return end;
}

}  // namespace microflow
