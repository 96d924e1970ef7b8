#include "symbolic/semantics/shadow_memory.h"

namespace microflow {

std::optional<Word> word_in(std::span<const Cell> cells) {
  std::optional<Word> word;
  for (size_t start = 0, end = 0; start < cells.size(); start = end) {
    const Cell& first = cells[start];
    uint64_t bits = 0;
    for (; end < cells.size() && cells[end].term == first.term &&
           (first.term == nullptr || cells[end].part == first.part + (end - start));
         ++end) {
      if (!cells[end].is_known) return std::nullopt;
      bits |= uint64_t{cells[end].value} << 8 * (end - start);
    }
    const unsigned width = 8 * (end - start);
    const Word run(bits, width,
                   first.term != nullptr
                       ? first.term->owner->extract(first.term, 8 * first.part, width)
                       : nullptr);
    word = word ? joined(run, *word) : run;
  }
  return word;
}

void spread(Word word, std::span<Cell> cells) {
  for (size_t part = 0; part < cells.size(); ++part) {
    cells[part] = {word.term, static_cast<uint8_t>(part),
                   static_cast<uint8_t>(word.bits >> 8 * part), true};
  }
}

Cell& ShadowMemory::at(Address address) {
  const uint64_t number = address.value() / kCellsInLine;
  if (last_ == nullptr || number != last_number_) {
    const auto [line, is_new] = lines_.try_emplace(number);
    last_ = &line->second;
    last_number_ = number;
    if (const PageBytes* page = is_new ? pages_(address.page()) : nullptr) {
      const uint8_t* bytes = page->data() + number * kCellsInLine % kPageSize;
      for (Cell& cell : *last_) cell = {.value = *bytes++, .is_known = true};
    }
    if (saved_) saved_->emplace_back(last_, *last_);
  }
  return (*last_)[address.value() % kCellsInLine];
}

void ShadowMemory::checkpoint() {
  saved_.emplace();
  last_ = nullptr;
}

void ShadowMemory::roll_back() {
  for (; !saved_->empty(); saved_->pop_back()) *saved_->back().first = saved_->back().second;
  saved_.reset();
}

std::optional<Word> ShadowMemory::read(Address address, unsigned size) {
  std::array<Cell, kWord> cells;
  for (unsigned index = 0; index < size; ++index) cells[index] = at(address + index);
  return word_in({cells.data(), size});
}

void ShadowMemory::write(Address address, Word word) {
  std::array<Cell, kWord> cells;
  const unsigned size = word.width / 8;
  spread(word, {cells.data(), size});
  for (unsigned index = 0; index < size; ++index) at(address + index) = cells[index];
}

}  // namespace microflow
