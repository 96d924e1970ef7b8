#include "binary/dwarf/dwarf_file.h"

#include <elf.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "base/error.h"
#include "base/memory_file.h"

namespace microflow {
namespace {

constexpr uint32_t kCompressedWithZstd = 2;  // ELFCOMPRESS_ZSTD
// The room after each section, into which a string may be overwritten.
constexpr size_t kPadding = 32;

uint32_t compression_of(const Section& section) {
  return section.is_compressed ? load<Elf64_Chdr>(section.bytes).value_or(Elf64_Chdr()).ch_type : 0;
}

void append_plain(const Section& section, Bytes& image) {
  constexpr uint64_t kLargestSection = uint64_t{8} << 30;
  constexpr uint64_t kMostRatio = 1000;
  if (!section.is_compressed) {
    image.insert(image.end(), section.bytes.begin(), section.bytes.end());
    return;
  }
  const auto header = load<Elf64_Chdr>(section.bytes);
  if (!header ||
      header->ch_size > std::min(kLargestSection, kMostRatio * section.bytes.size() + (1 << 20)))
    fail("its section {} is damaged, or too large", section.name);
  const ByteView packed = section.bytes.subspan(sizeof *header);
  uLongf size = header->ch_size;
  image.resize(image.size() + size);
  uint8_t* into = image.data() + image.size() - size;
  const bool is_whole = header->ch_type == kCompressedWithZstd
                            ? ZSTD_decompress(into, size, packed.data(), packed.size()) == size
                            : ::uncompress(into, &size, packed.data(), packed.size()) == Z_OK;
  if (!is_whole) fail("its section {} cannot be decompressed", section.name);
}

// An ELF file with the uncompressed debug sections of another.
class DebugImage {
 public:
  explicit DebugImage(const ElfFile& file) : bytes_(sizeof(Elf64_Ehdr)), headers_(2), names_(2) {
    std::string table(1, 0);
    for (const Section& section : file.sections()) {
      if (!section.name.starts_with(".debug_") && section.name != ".gnu_debugaltlink") continue;
      // With a package's index in it, libdw would not take the image for a .dwo file.
      if (section.name.ends_with("u_index")) continue;
      const uint64_t start = bytes_.size();
      append_plain(section, bytes_);
      headers_.push_back({.sh_name = static_cast<uint32_t>(table.size()),
                          .sh_type = SHT_PROGBITS,
                          .sh_offset = start,
                          .sh_size = bytes_.size() - start,
                          .sh_addralign = 1});
      names_.push_back(section.name);
      table += section.name + '\0';
      bytes_.resize(bytes_.size() + kPadding);
    }
    headers_[1] = {.sh_type = SHT_STRTAB, .sh_offset = bytes_.size(), .sh_size = table.size()};
    bytes_.insert(bytes_.end(), table.begin(), table.end());
    Elf64_Ehdr header = load<Elf64_Ehdr>(file.bytes()).value_or(Elf64_Ehdr());
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = add_headers({});
    header.e_shnum = headers_.size();
    header.e_shstrndx = 1;
    std::ranges::copy(bytes_of(header), bytes_.begin());
  }

  // Adds another table of section headers, in which those parts stand for the whole sections.
  // Returns its offset.
  uint64_t add_headers(const PackagedUnit& parts) {
    bytes_.resize(bytes_.size() + -bytes_.size() % kWord);
    const uint64_t start = bytes_.size();
    for (size_t index = 0; index < headers_.size(); ++index) {
      Elf64_Shdr header = headers_[index];
      if (const auto part = parts.find(names_[index]); part != parts.end()) {
        if (part->second.offset + part->second.size > header.sh_size)
          fail("its index reaches past the end of {}", names_[index]);
        header.sh_offset += part->second.offset;
        header.sh_size = part->second.size;
      }
      bytes_.insert(bytes_.end(), bytes_of(header).begin(), bytes_of(header).end());
    }
    return start;
  }

  Bytes& bytes() { return bytes_; }

 private:
  Bytes bytes_;
  std::vector<Elf64_Shdr> headers_;
  std::vector<std::string> names_;
};

}  // namespace

DwarfFile::DwarfFile(const ElfFile& file, bool makes_copy) {
  // libdw opens the file itself instead of sharing our ELF handle, because it decompresses sections
  // in place.
  if (makes_copy || std::ranges::count(file.sections(), kCompressedWithZstd, compression_of) > 0) {
    copy_ = std::make_unique<ElfFile>(std::move(DebugImage(file).bytes()), file.path(),
                                      ElfFile::Contents::kDebugOnly);
  } else if (file.fd() < 0) {
    copy_ = std::make_unique<ElfFile>(Bytes(file.bytes().begin(), file.bytes().end()), file.path(),
                                      ElfFile::Contents::kDebugOnly);
  }
  dwarf_.reset(copy_ ? dwarf_begin_elf(copy_->handle(), DWARF_C_READ, nullptr)
                     : dwarf_begin(file.fd(), DWARF_C_READ));
  if (!dwarf_) fail("{}", dwarf_errmsg(-1));
}

bool DwarfFile::can_change(const char* start, size_t size) const {
  const std::string_view all = copy_ ? as_text(copy_->bytes()) : "";
  return std::less_equal()(all.data(), start) &&
         std::less_equal()(start + size, all.data() + all.size());
}

DwarfPackage::DwarfPackage(const ElfFile& file) {
  const Section* section = file.find_section(".debug_cu_index");
  if (section == nullptr) fail("it has no index of units");
  Bytes index;
  append_plain(*section, index);
  DebugImage image(file);
  for (const auto& [id, parts] : parse_package_index(index))
    header_offsets_[id] = image.add_headers(parts);
  image_ = memory_file("dwarf-package", as_text(image.bytes()));
}

// libdw opens the file that the skeleton names. So for that moment the skeleton names the image,
// and the image has this unit's headers.
Die DwarfPackage::open_unit(const DwarfFile& skeletons, const Die& skeleton) const {
  Dwarf_CU* unit = skeleton.raw()->cu;
  uint64_t id = 0;
  dwarf_cu_info(unit, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  const auto found = header_offsets_.find(id);
  const std::string_view name =
      skeleton.text(skeleton.has_own(DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
  const std::string path = fmt::format("/proc/self/fd/{}", image_.get()) + '\0';
  if (found == header_offsets_.end() || !skeletons.can_change(name.data(), path.size())) return {};
  if (::pwrite(image_.get(), &found->second, kWord, offsetof(Elf64_Ehdr, e_shoff)) != kWord)
    fail_errno("cannot write to a file in memory");
  char* text = const_cast<char*>(name.data());
  const std::string original(text, path.size());
  std::ranges::copy(path, text);
  Dwarf_Die split{};
  dwarf_cu_info(unit, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  std::ranges::copy(original, text);
  return Die(split);
}

}  // namespace microflow
