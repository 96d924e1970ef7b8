// Another build of an object, laid beside the recorded one as a live patch would be.
//
// Its code and constants are its own. Its references to variables lead to the recorded ones, and
// the recorded functions become jumps to its own. A reference that cannot be resolved leads to a
// "dead end", an unmapped address that stands for the reason. Only calls that use such a reference
// fail.
#pragma once

#include <map>
#include <string>

#include "binary/compare/build_match.h"
#include "binary/compare/type_pairs.h"
#include "replay/memory/recorded_libraries.h"

namespace microflow {

// A build, ready to be tried on one function's calls.
struct Build {
  const BuildMatch& match;
  uint64_t entry = 0;                // in its file
  const TypePairs* types = nullptr;  // if its data is laid out differently
};

class Patch {
 public:
  static constexpr uint64_t kRegionSize = 256 << 20;

  // `region` is free, and within reach of the recorded object. `shift` is under a page.
  Patch(const Build& build, const RecordedLibraries& libraries, uint64_t recorded_bias,
        Address region, uint64_t shift);

  uint64_t bias() const { return region_.value() + shift_; }
  AddressRange image() const { return {region_, region_ + image_.size()}; }
  AddressRange code() const;
  ByteView bytes_from(Address address) const { return ByteView(image_).subspan(address - region_); }
  // A page of the build's constants, or of the variables that the recorded build lacks.
  std::optional<Page> page_at(Address page) const;
  // The variables that the recorded build lacks, with their symbols.
  std::vector<std::pair<const LinkSymbol*, AddressRange>> new_variables() const;
  // The variables that have outgrown their recorded places: the new address for each old one. They
  // lie in moved_area(), which has no pages of its own.
  const std::map<Address, Address>& moved_variables() const { return moved_variables_; }
  AddressRange moved_area() const;
  // The recorded file, with jumps in place of its functions.
  ByteView recorded_file() const { return recorded_file_; }
  // If `address` is a dead end, says what the call tried to use.
  std::optional<std::string> reason_at(Address address) const;
  // The functions and variables that it needs, and no recorded object has.
  const std::vector<std::string>& missing_imports() const { return missing_imports_; }

 private:
  void place_converted_variables(const TypePairs& types);
  Address dead_end(const std::string& reason);
  Address address_of(const Destination& destination);
  Address import(const std::string& name);
  std::optional<uint64_t> recorded_slot_like(const Relocation& relocation) const;
  std::optional<uint64_t> value_of(const Relocation& relocation);
  void relocate();
  void redirect(const MappedFunction& function);
  void block(const MappedFunction& function, const std::string& reason);
  void write_trampolines();
  template <typename T>
  void put(uint64_t address, T value);

  const BuildMatch& match_;
  const RecordedLibraries& libraries_;
  uint64_t recorded_bias_;
  Address region_;
  uint64_t shift_;
  Bytes image_;
  Bytes recorded_file_;
  std::map<const LinkSymbol*, uint64_t> fresh_offsets_;
  std::map<Address, Address> moved_variables_;
  std::map<uint64_t, Address> converted_variables_;  // their recorded starts, by their own
  uint64_t fresh_size_ = 0;
  Bytes fresh_;
  std::vector<std::string> reasons_;
  std::map<std::string, Address> dead_ends_;
  std::map<uint64_t, std::string> unknown_slots_;
  std::vector<std::string> missing_imports_;
};

}  // namespace microflow
