// An x86-64 ELF executable or shared library. Addresses here are the file's own, before loading.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "base/file.h"

struct Elf;

namespace microflow {

struct Segment {
  uint64_t address = 0;
  uint64_t file_offset = 0;
  uint64_t file_size = 0;
  bool writable = false;
  bool executable = false;
};

struct Section {
  std::string name;
  uint64_t address = 0;
  ByteView bytes;
  bool is_compressed = false;
};

class ElfFile {
 public:
  enum class Contents : uint8_t { kProgram, kDebugOnly };

  // `path` is used to name the file in messages.
  ElfFile(UniqueFd fd, std::string path, Contents contents = Contents::kProgram);
  ElfFile(Bytes image, std::string path, Contents contents = Contents::kProgram);

  static bool is_elf(int fd);

  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }
  Elf* handle() const { return elf_.get(); }
  ByteView bytes() const { return bytes_; }
  const std::vector<Segment>& segments() const { return segments_; }
  const std::vector<Section>& sections() const { return sections_; }

  // Returns the build ID in hexadecimal, or an empty string if there is none.
  std::string build_id() const;
  const Section* find_section(std::string_view name) const;
  bool has_dwarf() const {
    return find_section(".debug_info") != nullptr || find_section(".zdebug_info") != nullptr;
  }

  // Returns the bytes from `address` to the end of its executable segment, or none if it is not
  // code.
  ByteView code_from(uint64_t address) const;
  uint64_t code_offset(uint64_t address) const;
  std::optional<uint64_t> code_address(uint64_t file_offset) const;
  // Given a mapping of the file's code in a process, returns the difference between the addresses
  // in that process and those in the file.
  std::optional<uint64_t> load_bias(AddressRange mapping, uint64_t file_offset) const;

 private:
  struct ElfCloser {
    void operator()(Elf* elf) const;
  };

  void read_headers(Contents contents);
  const Segment* code_segment(uint64_t address) const;

  std::string path_;
  UniqueFd fd_;
  Bytes image_;
  std::unique_ptr<Elf, ElfCloser> elf_;
  ByteView bytes_;
  std::vector<Segment> segments_;
  std::vector<Section> sections_;
};

}  // namespace microflow
