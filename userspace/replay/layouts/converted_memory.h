// One call's recorded memory, in the new build's layout. Pages are converted when they are needed.
#pragma once

#include <bitset>

#include "model/model.h"
#include "replay/layouts/layout_map.h"

namespace microflow {

// Gives a page as it was at the call's entry, if it was captured.
using PageReader = std::function<std::optional<Page>(Address)>;

class ConvertedMemory {
 public:
  ConvertedMemory(LayoutMap map, PageReader recorded)
      : map_(std::move(map)), read_page_(std::move(recorded)) {}

  const LayoutMap& map() const { return map_; }
  const std::optional<Page>& recorded_page(Address page);
  std::optional<Page> page_at(Address page);

  // No value is ever made up. A byte that has none holds 0, and a call that reads it is left out.
  const std::bitset<kPageSize>& bytes_without_value(Address page);
  // Completes the sentence "It reads ...".
  std::string describe_byte_without_value(Address byte);

 private:
  struct ConvertedPage {
    PageBytes bytes{};
    std::bitset<kPageSize> without_value;
    LineMask present = 0;  // the lines of which anything is known
  };

  struct Entry {
    std::optional<Page> page;
    std::bitset<kPageSize> without_value;
  };

  const Entry& convert(Address page);
  // Returns why the leaf has no value, if that is not just that it was not captured.
  std::string put_leaf(const Leaf& leaf, Address page, ConvertedPage& result);
  std::string put_bytes(const Leaf& leaf, AddressRange range, ConvertedPage& result);
  std::optional<uint8_t> recorded_byte(Address byte);

  LayoutMap map_;
  PageReader read_page_;
  std::map<Address, std::optional<Page>> recorded_;
  std::map<Address, Entry> converted_;
};

// Stores a leaf's value on that side, as far as it lies in the page.
void write_bits(const Leaf& leaf, size_t side, uint64_t bits, Address page, PageBytes& bytes);

}  // namespace microflow
