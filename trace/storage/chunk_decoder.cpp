#include <capnp/serialize.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>

#include "trace/chunk.h"
#include "trace/storage/chunk.capnp.h"
#include "trace/storage/columns.h"
#include "trace/storage/varint.h"

namespace dprof {
namespace {

using storage::ColumnLayout;
using storage::ColumnRole;
using storage::TableLayout;

/// Decompresses into words, because Cap'n Proto needs them aligned. Empty if it cannot.
kj::Array<capnp::word> decompress(std::string_view packed) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > kMaxDecompressedBytes || size % sizeof(capnp::word) != 0) {
    return {};
  }
  auto words = kj::heapArray<capnp::word>(size / sizeof(capnp::word));
  if (ZSTD_decompressDCtx(context.get(), words.begin(), size, packed.data(), packed.size()) !=
      size) {
    return {};
  }
  return words;
}

/// Fills all of `values`. False unless the bytes hold exactly that many.
bool get_values(capnp::Data::Reader bytes, schema::Coding coding,
                std::vector<std::uint64_t>& values) {
  const std::uint8_t* at = bytes.begin();
  std::uint64_t value = 0;
  if (coding == schema::Coding::CONSTANT) {
    const bool whole = storage::get_varint(at, bytes.end(), value);
    std::fill(values.begin(), values.end(), value);
    return whole && at == bytes.end();
  }
  const bool delta = coding == schema::Coding::DELTA;
  if (!delta && coding != schema::Coding::PLAIN) {
    return false;
  }
  std::uint64_t base = 0;
  for (std::uint64_t& slot : values) {
    if (!storage::get_varint(at, bytes.end(), value)) {
      return false;
    }
    slot = base + value;
    base = delta ? slot : 0;
  }
  return at == bytes.end();
}

template <class Field>
void scatter(const std::vector<std::uint64_t>& values, std::byte* field, std::size_t row_bytes) {
  for (const std::uint64_t value : values) {
    const auto narrow = static_cast<Field>(value);
    std::memcpy(field, &narrow, sizeof narrow);
    field += row_bytes;
  }
}

/// Turns the stored gaps and lengths into starts and ends.
void restore_times(const TableLayout& layout, std::byte* row, std::size_t rows) {
  const std::size_t start_at = layout.columns[0].offset;
  const std::size_t end_at = layout.has_end() ? layout.columns[1].offset : start_at;
  std::uint64_t time = 0;
  const auto accumulate = [&](std::byte* field) {
    std::uint64_t step = 0;
    std::memcpy(&step, field, sizeof step);
    time += step;
    std::memcpy(field, &time, sizeof time);
  };
  for (std::size_t i = 0; i < rows; ++i, row += layout.row_bytes) {
    accumulate(row + start_at);
    if (end_at != start_at) {
      accumulate(row + end_at);
    }
  }
}

/// Appends one chunk's tables to a batch, and can take them back.
class PayloadReader {
 public:
  explicit PayloadReader(Batch& batch) : batch_(batch) {}

  bool read(schema::Payload::Reader payload, TableSet wanted) {
    if (!split_texts(payload.getTexts()) || payload.getTables().size() > UINT8_MAX) {
      return false;
    }
    std::size_t rows = 0;
    for (const auto table : payload.getTables()) {
      rows += table.getRows();
      const TableLayout* layout = storage::find_table_layout(table.getId());
      const bool skipped = layout == nullptr || !wanted.contains(layout->table);
      if (rows > kMaxChunkRows || (!skipped && !read_table(*layout, table))) {
        return false;
      }
    }
    return true;
  }

  void take_back() {
    for (auto grown = grown_.rbegin(); grown != grown_.rend(); ++grown) {
      grown->first->resize(batch_, grown->second);
    }
  }

 private:
  struct Text {
    std::string_view bytes;
    StringId id;  ///< Interned on first use, since most reads want only some of the tables.
  };

  bool split_texts(capnp::Data::Reader bytes) {
    texts_.emplace_back();
    // No row names more texts than this, so a longer list is not ours.
    constexpr std::size_t kMaxTexts = 4 * kMaxChunkRows + 1;
    for (const std::uint8_t* at = bytes.begin(); at != bytes.end();) {
      std::uint64_t size = 0;
      if (!storage::get_varint(at, bytes.end(), size) || size > kMaxStringBytes ||
          size > static_cast<std::size_t>(bytes.end() - at) || texts_.size() == kMaxTexts) {
        return false;
      }
      texts_.push_back({{reinterpret_cast<const char*>(at), size}, {}});
      at += size;
    }
    return true;
  }

  bool read_table(const TableLayout& layout, schema::Table::Reader table) {
    const std::size_t rows = table.getRows();
    if (rows == 0 || table.getColumns().size() > UINT8_MAX) {
      return false;
    }
    const std::size_t before = layout.rows(batch_).size() / layout.row_bytes;
    grown_.emplace_back(&layout, before);
    std::byte* first_row = layout.resize(batch_, before + rows) + before * layout.row_bytes;
    values_.resize(rows);

    const capnp::Data::Reader bytes = table.getValues();
    std::size_t at = 0;
    for (const auto column : table.getColumns()) {
      const std::size_t end = at + column.getBytes();
      if (end > bytes.size()) {
        return false;
      }
      if (column.getId() < layout.columns.size() &&
          !(get_values(bytes.slice(at, end), column.getCoding(), values_) &&
            store(layout.columns[column.getId()], first_row, layout.row_bytes))) {
        return false;
      }
      at = end;
    }
    if (layout.has_start()) {
      restore_times(layout, first_row, rows);
    }
    return true;
  }

  bool store(const ColumnLayout& column, std::byte* first_row, std::size_t row_bytes) {
    if (column.role == ColumnRole::kText && !resolve_texts()) {
      return false;
    }
    std::byte* field = first_row + column.offset;
    if (column.width == sizeof(std::uint64_t)) {
      scatter<std::uint64_t>(values_, field, row_bytes);
    } else if (column.width == sizeof(std::uint32_t)) {
      scatter<std::uint32_t>(values_, field, row_bytes);
    } else if (*std::max_element(values_.begin(), values_.end()) <= column.highest) {
      scatter<std::uint8_t>(values_, field, row_bytes);
    } else {
      return false;
    }
    return true;
  }

  bool resolve_texts() {
    for (std::uint64_t& value : values_) {
      if (value >= texts_.size()) {
        return false;
      }
      Text& text = texts_[value];
      if (text.id.value == 0 && !text.bytes.empty()) {
        text.id = batch_.strings.intern(text.bytes);
      }
      value = text.id.value;
    }
    return true;
  }

  Batch& batch_;
  std::vector<Text> texts_;
  std::vector<std::uint64_t> values_;
  std::vector<std::pair<const TableLayout*, std::size_t>> grown_;  ///< With its earlier size.
};

}  // namespace

bool decode_chunk(std::string_view bytes, Batch& batch, TableSet tables) {
  if (!verify_chunk(bytes)) {
    return false;
  }
  const auto words = decompress(bytes.substr(kChunkHeaderBytes));
  if (words.size() == 0) {
    return false;
  }
  PayloadReader reader(batch);
  try {
    // The traversal limit counts every read, so each decoding gets a message reader of its own.
    capnp::ReaderOptions limits;
    limits.traversalLimitInWords = 2 * kMaxDecompressedBytes / sizeof(capnp::word);
    capnp::FlatArrayMessageReader message(words, limits);
    if (reader.read(message.getRoot<schema::Payload>(), tables)) {
      return true;
    }
  } catch (const kj::Exception&) {
    // Cap'n Proto reports a malformed message this way; it is damage like any other.
  }
  reader.take_back();
  return false;
}

}  // namespace dprof
