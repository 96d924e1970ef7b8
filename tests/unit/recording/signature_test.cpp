#include <fmt/core.h>

#include "../property.h"
#include "model/value_reader.h"
#include "recording/signature_json.h"

namespace microflow {
namespace {

// A recording may come from anyone.
PROPERTY(Signature, AnyThatDecodesCanBePrinted, ()) {
  const auto number = [] {
    return std::array<uint64_t, 8>{0, 1, 2, 4, 8, 17, 4096, UINT64_MAX}.at(pick(0, 8));
  };
  Signature signature;
  for (TypeId id = 1; id < 12; ++id) {
    Type type{static_cast<TypeKind>(pick(0, 12)), "t", number(), pick<TypeId>(0, id), number()};
    for (int count = pick(0, 6); count > 0; --count)
      type.members.push_back({"m", pick<TypeId>(0, id), number(), static_cast<uint32_t>(number())});
    type.enumerators = {{"e", 1}};
    if (pick(0, 2) == 0) type.sequence.end_offset = number();
    signature.types.push_back(type);
    signature.parameters.push_back(
        {fmt::format("p{}", id),
         id,
         {{static_cast<Place>(pick(0, 5)), pick<uint64_t>(0, 8), number()}},
         pick(0, 2) == 0});
  }
  const std::string text = encode_signature(signature);
  const Function function{.signature = decode_signature(text)};
  RC_ASSERT(encode_signature(function.signature.value()) == text);
  Call call{.vector_registers = VectorRegisters(),
            .buffers = {{0, Address(0), Bytes(4096, pick(0, 2))}}};
  call.registers.general.fill(number());
  RC_ASSERT(read_arguments(function, call).size() == signature.parameters.size());

  std::string damaged = text;
  damaged[pick<size_t>(0, text.size())] = static_cast<char>(pick(32, 127));
  error_from([&] { read_arguments({.signature = decode_signature(damaged)}, call); });
}

TEST(Signature, RefusesANumberThatIsNotAnInteger) {
  const std::string error = error_from(
      [] { decode_signature(R"({"types":[{"kind":"signed","name":"int","size":1e100}]})"); });
  EXPECT_EQ(error, "a signature holds a number that is not a 64-bit integer");
}

}  // namespace
}  // namespace microflow
