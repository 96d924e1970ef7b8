// What each byte of a call's memory holds, and how that depends on the inputs.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/address.h"
#include "symbolic/terms/word.h"

namespace microflow {

struct Cell {
  // The cell is byte number `part` of this term, so a word that is stored and loaded again is the
  // same term. Null if the byte does not depend on the inputs.
  const Term* term = nullptr;
  uint8_t part = 0;
  uint8_t value = 0;
  bool is_known = false;
};

inline constexpr Cell kZeroCell{.is_known = true};

// Joins up to eight cells into a word. Returns nullopt if any of them is unknown.
std::optional<Word> word_in(std::span<const Cell> cells);
void spread(Word word, std::span<Cell> cells);

class ShadowMemory {
 public:
  // A page as it was at the call's entry, or null.
  using PageSource = std::function<const PageBytes*(Address)>;

  explicit ShadowMemory(PageSource pages) : pages_(std::move(pages)) {}

  Cell& at(Address address);
  std::optional<Word> read(Address address, unsigned size);
  void write(Address address, Word word);

  // roll_back() undoes everything that has been written since checkpoint().
  void checkpoint();
  void roll_back();

 private:
  static constexpr uint64_t kCellsInLine = 32;
  using CellLine = std::array<Cell, kCellsInLine>;

  PageSource pages_;
  std::unordered_map<uint64_t, CellLine> lines_;
  uint64_t last_number_ = 0;
  CellLine* last_ = nullptr;
  std::optional<std::vector<std::pair<CellLine*, CellLine>>> saved_;  // since the checkpoint
};

}  // namespace microflow
