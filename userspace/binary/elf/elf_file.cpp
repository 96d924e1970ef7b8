#include "binary/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include <algorithm>

#include "base/error.h"

namespace microflow {
namespace {

bool fits(ByteView bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

}  // namespace

void ElfFile::ElfCloser::operator()(Elf* elf) const { elf_end(elf); }

ElfFile::ElfFile(UniqueFd fd, std::string path, Contents contents)
    : path_(std::move(path)), fd_(std::move(fd)) {
  elf_version(EV_CURRENT);
  // The mapping is private and writable. Otherwise system-wide uprobes would insert their
  // breakpoints into our view of the file too.
  elf_.reset(elf_begin(fd_.get(), ELF_C_READ_MMAP_PRIVATE, nullptr));
  read_headers(contents);
}

ElfFile::ElfFile(Bytes image, std::string path, Contents contents)
    : path_(std::move(path)), image_(std::move(image)) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(reinterpret_cast<char*>(image_.data()), image_.size()));
  read_headers(contents);
}

bool ElfFile::is_elf(int fd) {
  std::array<uint8_t, SELFMAG> magic{};
  return read_at(fd, 0, magic) == magic.size() && as_text(magic) == ELFMAG;
}

void ElfFile::read_headers(Contents contents) {
  Elf* elf = elf_.get();
  GElf_Ehdr header;
  if (elf == nullptr || gelf_getehdr(elf, &header) == nullptr) fail("{} is not an ELF file", path_);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64) {
    fail("{} is not an x86-64 program, and no other kind is supported", path_);
  }
  if (contents == Contents::kProgram && header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    fail("{} is neither an executable nor a shared library", path_);
  }
  size_t size = 0;
  const char* start = elf_rawfile(elf, &size);
  bytes_ = {reinterpret_cast<const uint8_t*>(start), size};

  for (int index = 0; index < header.e_phnum; ++index) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf, index, &segment) == nullptr) fail("{} is truncated", path_);
    if (segment.p_type != PT_LOAD || segment.p_filesz == 0) continue;
    // A separate debug file describes the program's segments without holding them.
    if (contents == Contents::kDebugOnly) continue;
    if (!fits(bytes_, segment.p_offset, segment.p_filesz)) fail("{} is truncated", path_);
    segments_.push_back({segment.p_vaddr, segment.p_offset, segment.p_filesz,
                         (segment.p_flags & PF_W) != 0, (segment.p_flags & PF_X) != 0});
  }

  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return;
  for (Elf_Scn* scn = elf_nextscn(elf, nullptr); scn != nullptr; scn = elf_nextscn(elf, scn)) {
    GElf_Shdr section;
    if (gelf_getshdr(scn, &section) == nullptr || section.sh_type == SHT_NOBITS) continue;
    const char* name = elf_strptr(elf, names, section.sh_name);
    if (name == nullptr || !fits(bytes_, section.sh_offset, section.sh_size)) continue;
    sections_.push_back({name, section.sh_addr, bytes_.subspan(section.sh_offset, section.sh_size),
                         (section.sh_flags & SHF_COMPRESSED) != 0});
  }
}

std::string ElfFile::build_id() const {
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_.get(), &id);
  std::string hex;
  for (ssize_t i = 0; i < size; ++i)
    hex += fmt::format("{:02x}", static_cast<const uint8_t*>(id)[i]);
  return hex;
}

const Section* ElfFile::find_section(std::string_view name) const {
  const auto section = std::ranges::find(sections_, name, &Section::name);
  return section == sections_.end() ? nullptr : &*section;
}

const Segment* ElfFile::code_segment(uint64_t address) const {
  const auto segment = std::ranges::find_if(segments_, [&](const Segment& candidate) {
    return candidate.executable && address - candidate.address < candidate.file_size;
  });
  return segment == segments_.end() ? nullptr : &*segment;
}

ByteView ElfFile::code_from(uint64_t address) const {
  const Segment* segment = code_segment(address);
  if (segment == nullptr) return {};
  return bytes_.subspan(segment->file_offset, segment->file_size)
      .subspan(address - segment->address);
}

uint64_t ElfFile::code_offset(uint64_t address) const {
  const Segment* segment = code_segment(address);
  if (segment == nullptr) fail("{:#x} is not in the code of {}", address, path_);
  return segment->file_offset + (address - segment->address);
}

std::optional<uint64_t> ElfFile::load_bias(AddressRange mapping, uint64_t file_offset) const {
  for (const Segment& segment : segments_) {
    if (segment.executable && segment.file_offset < file_offset + mapping.size() &&
        file_offset < segment.file_offset + segment.file_size) {
      return mapping.start.value() + (segment.file_offset - file_offset) - segment.address;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> ElfFile::code_address(uint64_t file_offset) const {
  for (const Segment& segment : segments_) {
    if (segment.executable && file_offset - segment.file_offset < segment.file_size) {
      return segment.address + (file_offset - segment.file_offset);
    }
  }
  return std::nullopt;
}

}  // namespace microflow
