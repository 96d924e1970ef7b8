#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "../property.h"
#include "base/text.h"
#include "binary/compare/layout_check.h"

namespace microflow {
namespace {

// Builds shared libraries that have a function `entry`, and perhaps a variable `global`.
class Layouts : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(directory_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(directory_); }

  Object link(const std::string& command) {
    const std::string path = fmt::format("{}/{}.so", directory_, ++files_);
    const std::string line = fmt::format("{} -w -shared -fPIC -nostdlib -o {}", command, path);
    if (std::system(line.c_str()) != 0) fail("{} failed", line);
    return Object(std::make_shared<ElfFile>(open_file(path), path));
  }

  // In `source`, '@' separates translation units.
  Object build(const std::string& source, std::string command = "gcc -g") {
    const bool is_cpp = command.find("++") != std::string::npos;
    for (const std::string_view unit : split(source, '@')) {
      const std::string path = fmt::format("{}/{}.{}", directory_, ++files_, is_cpp ? "cpp" : "c");
      std::ofstream(path) << unit << "\n";
      command += " " + path;
    }
    return link(command);
  }

  static LayoutCheck check(const Object& recorded, const Object& other) {
    const auto addresses = [&](const char* name) {
      return AddressPair{find_symbols(recorded.file(), name).at(0).address,
                         find_symbols(other.file(), name).at(0).address};
    };
    std::vector<AddressPair> variables;
    if (!find_symbols(recorded.file(), "global").empty()) variables.push_back(addresses("global"));
    return check_layouts(recorded, other, addresses("entry"), variables);
  }

  // Builds `source` twice, with its '$' replaced by `before` and then by `after`. Returns the
  // conflict between the two builds, or an empty string.
  std::string conflict(const std::string& source, const char* before, const char* after,
                       const char* command = "gcc -g") {
    const auto with = [&](const char* text) {
      return build(std::string(source).replace(source.find('$'), 1, text), command);
    };
    return check(with(before), with(after)).conflict.value_or("");
  }

  std::string member_conflict(const char* before, const char* after) {
    return conflict("struct S { $ }; void entry(struct S** s) {}", before, after);
  }

  void expect_compatible(const std::vector<Object>& builds) {
    for (const Object& recorded : builds) {
      for (const Object& other : builds)
        EXPECT_EQ(check(recorded, other).conflict.value_or(""), "");
    }
  }

 private:
  std::string directory_ = testing::TempDir() + "layouts-XXXXXX";
  int files_ = 0;
};

TEST_F(Layouts, NameTheMemberThatChanged) {
  EXPECT_EQ(member_conflict("long id, price, size;", "long id, size, price;"),
            "struct S: member `price` moved from offset 8 to 16");
  EXPECT_EQ(member_conflict("float x;", "int x;"),
            "struct S: member `x` changed from float to int");
  EXPECT_EQ(member_conflict("char x[2][3];", "char x[3][2];"),
            "struct S: member `x` changed from char[2][3] to char[3][2]");
  EXPECT_EQ(member_conflict("int x : 3;", "int x : 4;"),
            "struct S: member `x` changed from 3 to 4 bits");
  EXPECT_EQ(member_conflict("long x; int y;", "long x; int y, z;"),
            "struct S: member `z` was added at offset 12");
  EXPECT_EQ(member_conflict("long x; int y, z;", "long x; int y;"),
            "struct S: member `z` was removed");
  EXPECT_EQ(member_conflict("long x;", "_Alignas(64) long x;"),
            "struct S: its size changed from 8 to 64 bytes");
  EXPECT_EQ(member_conflict("enum E { A = -1, B } e;", "enum E { B = -1, A } e;"),
            "enum E: enumerator `A` changed from -1 to 0");
}

TEST_F(Layouts, AllowWhatLeavesMemoryValid) {
  EXPECT_EQ(member_conflict("unsigned long a; char* b; enum { A } e; union { int i; } u;",
                            "volatile __SIZE_TYPE__ z; struct { const char* b; };"
                            "enum { RENAMED, ADDED } e; union { int i; float f; } u;"),
            "");
}

TEST_F(Layouts, CompareTheSignature) {
  EXPECT_EQ(conflict("void entry($) {}", "int a, int b", "int b, int a"),
            "function entry: parameter `a` moved from position 1 to 2");
  EXPECT_EQ(conflict("void entry($) {}", "int a", "int a, int b"),
            "function entry: its signature changed from (int a) -> void to (int a, int b) -> void");
  EXPECT_EQ(conflict("$ entry(int a) {}", "int", "void"),
            "function entry: its result changed from int to void");
  EXPECT_EQ(
      conflict("struct S { long x; $ }; extern \"C\" void entry(S s) {}", "", "~S() {}", "g++ -g"),
      "function entry: parameter `s` is passed in another way");
}

TEST_F(Layouts, ReachVariablesLocalsAndOtherUnits) {
  for (const char* source :
       {"struct S { $ } global[2]; void entry(void) {}",
        "typedef struct { $ } S; int entry(void* p) { if (p) { S* s = p; return s->a; } }",
        "struct S; void entry(struct S* s) {} @ struct S { $ } elsewhere;"}) {
    for (const char* command : {"gcc -g -O2", "clang -g -O2"}) {
      EXPECT_EQ(conflict(source, "int a, b;", "int b, a;", command),
                "struct S: member `a` moved from offset 0 to 4")
          << command << ": " << source;
    }
  }
}

TEST_F(Layouts, ReachDerivedClassesAndTheirSlots) {
  const std::string source =
      "struct A { int a; }; struct B { int b; }; struct Base { virtual void run() {} };"
      "struct Middle : Base {}; namespace { struct Leaf : Middle $; }"
      "Base* make() { return new Leaf; } extern \"C\" void entry(Base* base) {}";
  EXPECT_EQ(conflict(source, ", A, B {}", ", B, A {}", "g++ -g"),
            "struct Leaf: base class `A` moved from offset 8 to 12");
  for (const char* command : {"g++ -g", "clang++ -g"}) {
    EXPECT_EQ(conflict(source, "{ virtual void f() {} virtual void g() {} }",
                       "{ virtual void g() {} virtual void f() {} }", command),
              "struct Leaf: virtual function `f` moved from slot 1 to 2");
  }
}

TEST_F(Layouts, WarnOfWhatTheyCannotCompare) {
  const std::string entry = "void entry(struct S* s) {}";
  const Object defined = build("struct S { int x; };" + entry);
  const auto warnings = [&](const Object& other) {
    const LayoutCheck result = check(defined, other);
    return result.conflict.value_or(join(result.warnings, "; "));
  };
  EXPECT_EQ(warnings(defined), "");
  EXPECT_EQ(warnings(build("struct S;" + entry)),
            "struct S was not compared: the new build only declares it");
  EXPECT_EQ(warnings(build("struct S;" + entry + "@ struct S { char c; } a; @ struct S {} b;")),
            "struct S was not compared: several types have that name");
  EXPECT_EQ(warnings(build(entry, "gcc -g1")),
            "layouts were not compared: the new build has no DWARF types for the function; "
            "build with -g");
}

TEST_F(Layouts, AgreeBetweenCompilersOfC) {
  const std::string source = R"(
    typedef int Row[3];
    struct __attribute__((packed)) Bits { char c : 3; unsigned wide : 31, : 2; long last : 40; };
    struct S {
      struct Bits bits; unsigned full : 32; Row rows[2]; union { _Bool b; struct { short s; }; };
      enum { LOW = -200, HIGH = 200 } e; enum { TOP = 0x80000000u } f; _Complex double z;
      __int128 big; __float128 q; _Atomic long n; int (*call)(struct S*, ...); int (*old)();
      __builtin_va_list list; int v __attribute__((vector_size(16))); char none[0]; char rest[];
    } global;
    long entry(struct S* s, struct Bits bits, int n, int (*rows)[n]) { return s->n + bits.c; })";
  std::vector<Object> builds;
  for (const char* command : {"gcc -O1 -gdwarf-4", "gcc -O3 -gdwarf-5 -flto", "clang -O1 -gdwarf-4",
                              "clang -O3 -gdwarf-5"}) {
    builds.push_back(build(source, command));
  }
  expect_compatible(builds);
}

TEST_F(Layouts, AgreeOnContainersAndSeeInsideThem) {
  const std::string fixture = " -std=c++20 " + (std::filesystem::path(__FILE__).parent_path() /
                                                "../../fixtures/builds/layouts.cpp")
                                                   .string();
  std::vector<Object> builds;
  builds.push_back(link("g++ -gdwarf-4" + fixture));
  builds.push_back(link("clang++ -gdwarf-5" + fixture));
  expect_compatible(builds);
  EXPECT_EQ(conflict("#include <list>\nstruct S { $ }; "
                     "extern \"C\" void entry(std::list<S>& list) { list.clear(); }",
                     "int a, b;", "int b, a;", "g++ -g"),
            "struct S: member `a` moved from offset 0 to 4");
}

}  // namespace
}  // namespace microflow
