#include "recording/page_store.h"

#include "base/error.h"
#include "recording/format.h"

namespace microflow {
namespace {

void xor_into(PageBytes& bytes, const PageBytes& other) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    const uint64_t word = *load<uint64_t>(bytes, i) ^ *load<uint64_t>(other, i);
    std::memcpy(&bytes[i], &word, sizeof word);
  }
}

}  // namespace

StoredPage store_page(Database& database, RowId space, const Page& page) {
  const uint64_t hash = hash_of(*page.bytes, page.protection);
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
  return {database.run("INSERT INTO pages (space, address, protection, hash, base, data) "
                       "VALUES (?, ?, ?, ?, ?, ?)",
                       space, address, page.protection, hash, base, ByteView(compress(stored))),
          true};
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
          "SELECT address, protection, hash, base, data FROM pages WHERE id = ?", id);
      row.next()) {
    page.address = Address(row.bits());
    page.protection = static_cast<int>(row.integer());
    hash = row.bits();
    base = row.optional(&Rows::integer);
    intact = decompress(row.blob(), *bytes) && page.address.page_offset() == 0;
  }
  if (intact && base && may_have_base) xor_into(*bytes, *load(database, *base, false).bytes);
  if (!intact || hash_of(*bytes, page.protection) != hash) {
    database.fail_damaged(fmt::format("page {} is missing or does not match its checksum", id));
  }
  return loaded_[id] = page;
}

}  // namespace microflow
