#include <algorithm>

#include "../property.h"
#include "base/file.h"
#include "base/text.h"
#include "binary/elf/function_name.h"
#include "binary/functions/entry_block.h"
#include "binary/x86/used_arguments.h"
#include "os/memory_map.h"

namespace microflow {
namespace {

Instruction decoded(const Bytes& code) { return decode(code, 0x1000).value(); }

std::shared_ptr<const ElfFile> own_libc() {
  for (const MapEntry& entry : parse_memory_map(try_read_text("/proc/self/maps").value())) {
    if (base_name(entry.path) == "libc.so.6") {
      return std::make_shared<ElfFile>(open_file(entry.path), entry.path);
    }
  }
  return nullptr;
}

TEST(Instruction, KnowsWhatTheKernelEmulates) {
  EXPECT_EQ(decoded({0x41, 0x57}).probe_kind, ProbeKind::kPush);
  EXPECT_EQ(decoded({0x6a, 0x00}).probe_kind, ProbeKind::kStepped);  // push 0
  EXPECT_EQ(decoded({0x0f, 0x85, 0, 0, 0, 0}).condition, 5);
  EXPECT_EQ(decoded({0xe3, 0x00}).probe_kind, ProbeKind::kStepped);  // jrcxz
  EXPECT_EQ(decoded({0xeb, 0xfe}).target, 0x1000U);
  EXPECT_EQ(decoded({0xf3, 0xc3}).flow, Flow::kReturn);
  EXPECT_EQ(decoded({0xc5, 0xf8, 0x77}).probe_kind, ProbeKind::kUnprobeable);  // vzeroupper
  EXPECT_EQ(decoded({0xf0, 0xff, 0x07}).probe_kind, ProbeKind::kUnprobeable);  // lock inc
  EXPECT_EQ(decoded({0x0f, 0x05}).probe_kind, ProbeKind::kUnprobeable);        // syscall
}

TEST(Instruction, IsUnprobeableIfAKernelRefusesOrMishandlesIt) {
  for (const Bytes& code : std::vector<Bytes>{
           {0x66, 0x66, 0x48, 0xe8, 0, 0, 0, 0},  // the call of __tls_get_addr
           {0x66, 0xeb, 0x00},                    // jmp with an operand-size prefix
           {0x66, 0x74, 0x00},                    // jz with an operand-size prefix
           {0x3e, 0xff, 0xe0},                    // notrack jmp rax
           {0x8e, 0xd0},                          // mov ss, eax
           {0x6c},                                // insb
           {0x48, 0xcf},                          // iretq
           {0xfa},                                // cli
           {0xf1},                                // int1
           {0x0f, 0x01, 0xf9},                    // rdtscp
           {0x0f, 0xae, 0xe8},                    // lfence
           {0x49, 0x90},                          // xchg rax, r8
           {0x9c},                                // pushfq
           {0xf3, 0xaa},                          // rep stosb
       }) {
    EXPECT_EQ(decoded(code).probe_kind, ProbeKind::kUnprobeable) << disassemble(code, 0);
  }
  for (const Bytes& code : std::vector<Bytes>{
           {0x66, 0x48, 0x8d, 0x3d, 0, 0, 0, 0},  // the lea before a call of __tls_get_addr
           {0xf3, 0x0f, 0x1e, 0xfa},              // endbr64
           {0xf3, 0xc3},                          // rep ret
           {0xf2, 0x0f, 0x58, 0xc1},              // addsd xmm0, xmm1
       }) {
    EXPECT_EQ(decoded(code).probe_kind, ProbeKind::kStepped) << disassemble(code, 0);
  }
}

RegisterMask arguments_used_by(const Bytes& code) {
  return used_argument_registers(
      [&](uint64_t address) {
        return ByteView(code).subspan(std::min<uint64_t>(address, code.size()));
      },
      0);
}

TEST(UsedArguments, AreThoseThatSomePathReadsBeforeItWritesThem) {
  // test rdi, rdi; jz 1f; xor esi, esi; 1: xor edx, edx; lea rax, [rsi + rdx]; ret
  EXPECT_EQ(arguments_used_by({0x48, 0x85, 0xff, 0x74, 0x02, 0x31, 0xf6, 0x31, 0xd2, 0x48, 0x8d,
                               0x04, 0x16, 0xc3}),
            mask_of(kRdi) | mask_of(kRsi));
  // call 1f; mov rax, rdx; ret; 1: mov rax, rcx; ret
  EXPECT_EQ(arguments_used_by({0xe8, 4, 0, 0, 0, 0x48, 0x89, 0xd0, 0xc3, 0x48, 0x89, 0xc8, 0xc3}),
            mask_of(kRdx) | mask_of(kRcx));
  EXPECT_EQ(arguments_used_by({0xeb, 0xfe}), 0);  // a loop without an end
}

TEST(UsedArguments, AreAllThatReachCodeWhichCannotBeFollowed) {
  // xor edi, edi; and then jmp rax, call rax, syscall, a jump out of the file, or very many nops
  for (Bytes code : {Bytes{0xff, 0xe0}, Bytes{0xff, 0xd0}, Bytes{0x0f, 0x05}, Bytes{0xeb, 0x70},
                     Bytes(5000, 0x90)}) {
    code.insert(code.begin(), {0x31, 0xff});
    code.push_back(0xc3);
    EXPECT_EQ(arguments_used_by(code),
              mask_of(kRsi) | mask_of(kRdx) | mask_of(kRcx) | mask_of(kR8) | mask_of(kR9));
  }
}

TEST(Instruction, KnowsWhatItReadsAndWrites) {
  const Instruction load = decoded({0x48, 0x8b, 0x04, 0xf7});  // mov rax, [rdi + rsi*8]
  EXPECT_EQ(load.reads, mask_of(kRdi) | mask_of(kRsi));
  EXPECT_EQ(load.writes, mask_of(kRax));
  EXPECT_EQ(decoded({0x31, 0xd2}).reads, 0);                      // xor edx, edx
  EXPECT_EQ(decoded({0xb2, 0x01}).reads, mask_of(kRdx));          // mov dl, 1
  EXPECT_EQ(decoded({0x48, 0x83, 0xec, 0x18}).stack_growth, 24);  // sub rsp, 24
  EXPECT_FALSE(decoded({0x48, 0x83, 0xe4, 0xe0}).stack_growth);   // and rsp, -32
  EXPECT_TRUE(decoded({0x89, 0x37}).stores_elsewhere);            // mov [rdi], esi
  EXPECT_EQ(decoded({0x66, 0x0f, 0xef, 0xc9}).vector_reads, 0);   // pxor xmm1, xmm1
  EXPECT_EQ(decoded({0xf2, 0x0f, 0x58, 0xc1}).vector_writes, 1);  // addsd xmm0, xmm1
}

PROPERTY(Instruction, NeverRunsPastItsBytes, (const Bytes& code)) {
  const auto instruction = decode(code, 0);
  if (instruction) RC_ASSERT(instruction->length > 0 && size_t{instruction->length} <= code.size());
}

TEST(FunctionName, HasAPlainSpelling) {
  const auto plain = [](const char* symbol) { return parse_symbol(symbol).plain; };
  EXPECT_EQ(plain("_ZNK4shop6BasketclEl"), "shop::Basket::operator()");
  EXPECT_EQ(plain("_ZN4shop7combineIliEElT_T0_"), "shop::combine<long, int>");
  EXPECT_EQ(plain("_Z4nameB5cxx11v"), "name");
  EXPECT_EQ(plain("_ZN12_GLOBAL__N_11fEPFviE"), "(anonymous namespace)::f");
  EXPECT_EQ(plain("_Znwm"), "operator new");
  EXPECT_EQ(parse_symbol("_Z1fi.isra.0").full, "f(int)");
  EXPECT_TRUE(parse_symbol("f.part.0.cold").is_cold_part());
  const FunctionName body = parse_symbol("_ZN1n1S1mEPZNKS0_1mEiE18_ZNK1n1S1mEi.Frame.actor");
  EXPECT_EQ(body.full + body.clone, "n::S::m(int) const.actor");
  EXPECT_TRUE(names_match("a::b<int, char>", "b<int,char>", true));
  EXPECT_FALSE(names_match("a::rerun", "run", true));
}

// libc is a realistic input: it has hand-written assembly, cold parts and tail calls.
TEST(FunctionExits, AreReturnsThroughoutLibc) {
  const Object libc(own_libc());
  size_t analysed = 0;
  for (const FunctionSymbol& symbol : libc.symbols()) {
    error_from([&] {
      const FunctionExits exits = find_exits(libc, symbol.address);
      for (const Instruction& exit : exits.returns) {
        EXPECT_EQ(libc.file().code_from(exit.next() - 1).front(), 0xc3) << symbol.name;
      }
      for (const EntryPoint& point : find_entry_points(libc, symbol.address, exits)) {
        EXPECT_NE(point.instruction.probe_kind, ProbeKind::kUnprobeable) << symbol.name;
      }
      ++analysed;
    });
  }
  EXPECT_GT(analysed, libc.symbols().size() * 99 / 100);
}

PROPERTY(ElfFile, ADamagedFileIsReadOrRefused, ()) {
  static const auto kLibc = own_libc();
  Bytes image(kLibc->bytes().begin(), kLibc->bytes().end());
  // Damage both ends of the file, which is where the ELF and section headers are.
  for (int i = 0; i < 8; ++i) {
    image[pick<size_t>(0, 1024)] = pick(0, 256);
    image[image.size() - 1 - pick<size_t>(0, 4096)] = pick(0, 256);
  }
  const std::string error = error_from([&] {
    const Object object(std::make_shared<ElfFile>(std::move(image), "damaged"));
    for (const Segment& segment : object.file().segments()) {
      RC_ASSERT(object.file().code_from(segment.address).size() <= object.file().bytes().size());
    }
  });
  RC_ASSERT(error.empty() || error.starts_with("damaged"));
}

}  // namespace
}  // namespace microflow
