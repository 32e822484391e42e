// Batches with seeded random values in every column, and a way to compare batches.
#pragma once

#include <algorithm>
#include <cstring>
#include <random>

#include "trace/storage/columns.h"

namespace dprof::test {

inline Batch random_batch(unsigned seed, std::size_t rows) {
  std::mt19937_64 random(seed);
  Batch batch;
  for (const storage::TableLayout& layout : storage::table_layouts()) {
    std::byte* row = layout.resize(batch, rows);
    for (std::size_t i = 0; i < rows; ++i, row += layout.row_bytes) {
      for (const storage::ColumnLayout& column : layout.columns) {
        std::uint64_t value = random();
        value >>= random() % 64;
        if (column.role == storage::ColumnRole::kText) {
          value = batch.strings.intern("text " + std::to_string(value % 7)).value;
        } else if (column.highest != UINT64_MAX) {
          value %= column.highest + 1;
        }
        std::memcpy(row + column.offset, &value, column.width);
      }
    }
  }
  return batch;
}

/// Every row as a line of its values and texts, sorted.
inline std::vector<std::string> lines_of(const Batch& batch) {
  std::vector<std::string> lines;
  for (const storage::TableLayout& layout : storage::table_layouts()) {
    const auto bytes = layout.rows(batch);
    for (std::size_t at = 0; at < bytes.size(); at += layout.row_bytes) {
      std::string& line = lines.emplace_back(std::to_string(static_cast<int>(layout.table)));
      for (const storage::ColumnLayout& column : layout.columns) {
        const std::uint64_t value = storage::load_field(&bytes[at], column);
        line += " ";
        line += column.role == storage::ColumnRole::kText ? batch.strings[{value}]
                                                          : std::to_string(value);
      }
    }
  }
  std::sort(lines.begin(), lines.end());
  return lines;
}

/// `count` kernels of 5 ns, 10 ns apart.
inline Batch kernels_from(Nanos start, int count) {
  Batch batch;
  const StringId name = batch.strings.intern("gemm");
  for (Nanos at = start; at < start + 10 * count; at += 10) {
    batch.kernels.push_back({.start = {at}, .end = {at + 5}, .name = name});
  }
  return batch;
}

}  // namespace dprof::test
