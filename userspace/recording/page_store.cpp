#include "recording/page_store.h"

#include <bit>

#include "base/error.h"
#include "recording/format.h"

namespace microflow {
namespace {

struct PartialPageHeader {
  uint64_t address_and_protection;
  LineMask kept;
};

// No call touches this many pages.
constexpr uint64_t kMostPartialPages = 8192;

void xor_into(PageBytes& bytes, const PageBytes& other) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    const uint64_t word = *load<uint64_t>(bytes, i) ^ *load<uint64_t>(other, i);
    std::memcpy(&bytes[i], &word, sizeof word);
  }
}

uint64_t hash_of_page(const Page& page) {
  constexpr int kExtraSeed = 256;
  return hash_of(*page.bytes, page.protection + (page.is_extra ? kExtraSeed : 0));
}

}  // namespace

StoredPage store_page(Database& database, RowId space, const Page& page) {
  const uint64_t hash = hash_of_page(page);
  const uint64_t address = page.address.value();
  PageBytes stored{};
  std::optional<RowId> base;
  if (Rows first = database.query(
          "SELECT id, hash, data FROM pages WHERE space = ? AND address = ? AND base IS NULL",
          space, address);
      first.next()) {
    base = first.integer();
    if (first.bits() == hash) return {*base, false};
    Rows same = database.query(
        "SELECT id FROM pages WHERE space = ? AND address = ? AND base = ? AND hash = ?", space,
        address, *base, hash);
    if (same.next()) return {same.integer(), false};
    if (!decompress(first.blob(), stored)) database.fail_damaged("a page does not decompress");
  }
  xor_into(stored, *page.bytes);
  return {database.run("INSERT INTO pages (space, address, protection, is_extra, hash, base, data) "
                       "VALUES (?, ?, ?, ?, ?, ?, ?)",
                       space, address, page.protection, page.is_extra, hash, base,
                       ByteView(compress(stored))),
          true};
}

uint64_t store_partial_pages(Database& database, RowId call, const std::vector<Page>& pages) {
  Bytes bytes;
  Bytes lines;
  for (const Page& page : pages) {
    if (page.absent == 0) continue;
    const PartialPageHeader header{page.address.value() + page.protection, ~page.absent};
    std::ranges::copy(bytes_of(header), std::back_inserter(bytes));
    for (LineMask rest = header.kept; rest != 0; rest &= rest - 1) {
      const uint8_t* line = &page.bytes->at(std::countr_zero(rest) * kLineSize);
      lines.insert(lines.end(), line, line + kLineSize);
    }
  }
  if (bytes.empty()) return 0;
  const size_t count = bytes.size() / sizeof(PartialPageHeader);
  bytes.insert(bytes.end(), lines.begin(), lines.end());
  database.run("INSERT INTO call_lines (call, size, hash, data, page_count) VALUES (?, ?, ?, ?, ?)",
               call, bytes.size(), hash_of(bytes), ByteView(compress(bytes)), count);
  return count;
}

std::vector<Page> load_partial_pages(Database& database, RowId call) {
  Rows row =
      database.query("SELECT page_count, size, hash, data FROM call_lines WHERE call = ?", call);
  if (!row.next()) return {};
  const auto require = [&](bool holds) {
    if (!holds)
      database.fail_damaged(
          fmt::format("the lines of call {} do not match their checksum or count", call));
  };
  const uint64_t count = row.count();
  const uint64_t size = row.count();
  require(count <= kMostPartialPages && size <= count * 2 * kPageSize &&
          size >= count * sizeof(PartialPageHeader));
  Bytes bytes(size);
  const uint64_t hash = row.bits();
  require(decompress(row.blob(), bytes) && hash_of(bytes) == hash);
  std::vector<Page> pages;
  uint64_t next_line = count * sizeof(PartialPageHeader);
  while (pages.size() < count) {
    const auto header =
        load<PartialPageHeader>(bytes, pages.size() * sizeof(PartialPageHeader)).value();
    const auto contents = std::make_shared<PageBytes>();
    for (LineMask rest = header.kept; rest != 0; rest &= rest - 1, next_line += kLineSize) {
      require(next_line + kLineSize <= size);
      std::memcpy(&contents->at(std::countr_zero(rest) * kLineSize), &bytes[next_line], kLineSize);
    }
    const Address address(header.address_and_protection);
    pages.push_back(
        {address.page(), static_cast<int>(address.page_offset()), contents, false, ~header.kept});
  }
  require(next_line == size);
  return pages;
}

uint64_t delete_unused_pages(Database& database) {
  database.run(
      "DELETE FROM pages WHERE base IS NOT NULL AND id NOT IN (SELECT page FROM call_pages)");
  database.run(
      "DELETE FROM pages WHERE id NOT IN "
      "(SELECT page FROM call_pages UNION SELECT base FROM pages WHERE base IS NOT NULL)");
  Rows left = database.query("SELECT count(*) FROM pages");
  left.next();
  return left.count();
}

const Page& PageLoader::load(Database& database, RowId id, bool may_have_base) {
  if (const auto found = loaded_.find(id); found != loaded_.end()) return found->second;
  if (loaded_.size() > 2 * kMaxCapturedBytes / kPageSize) {
    database.fail_damaged("it holds more pages than a recording may");
  }
  const auto bytes = std::make_shared<PageBytes>();
  Page page{.address = {}, .protection = 0, .bytes = bytes};
  uint64_t hash = 0;
  std::optional<RowId> base;
  bool intact = false;
  if (Rows row = database.query(
          "SELECT address, protection, is_extra, hash, base, data FROM pages WHERE id = ?", id);
      row.next()) {
    page.address = Address(row.bits());
    page.protection = static_cast<int>(row.integer());
    page.is_extra = row.integer() != 0;
    hash = row.bits();
    base = row.optional(&Rows::integer);
    intact = decompress(row.blob(), *bytes) && page.address.page_offset() == 0;
  }
  if (intact && base && may_have_base) xor_into(*bytes, *load(database, *base, false).bytes);
  if (!intact || hash_of_page(page) != hash) {
    database.fail_damaged(fmt::format("page {} is missing or does not match its checksum", id));
  }
  return loaded_[id] = page;
}

}  // namespace microflow
