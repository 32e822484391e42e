#include "trace/chunk.h"

#include <gtest/gtest.h>

#include "tests/trace/random_batch.h"

namespace dprof::test {
namespace {

Batch through_chunks(const Batch& batch, std::size_t* chunks = nullptr) {
  Batch decoded;
  const auto encoded = ChunkEncoder({1}, 0).encode(batch);
  for (const std::string& chunk : encoded) {
    EXPECT_TRUE(decode_chunk(chunk, decoded));
  }
  if (chunks != nullptr) {
    *chunks = encoded.size();
  }
  return decoded;
}

TEST(Chunk, KeepsEveryColumnOfEveryTable) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Batch batch = random_batch(seed, 1 + seed * 3);
    EXPECT_EQ(lines_of(through_chunks(batch)), lines_of(batch));
  }
}

TEST(Chunk, HasAColumnForEveryField) {
  for (const storage::TableLayout& layout : storage::table_layouts()) {
    std::size_t end = 0;
    for (const storage::ColumnLayout& column : layout.columns) {
      EXPECT_LT(column.offset - end, column.width) << static_cast<int>(layout.table);
      end = column.offset + column.width;
    }
    EXPECT_LT(layout.row_bytes - end, sizeof(std::uint64_t)) << static_cast<int>(layout.table);
  }
}

TEST(Chunk, SplitsABatchWithTooManyRows) {
  std::size_t chunks = 0;
  EXPECT_EQ(through_chunks(kernels_from(0, kMaxChunkRows + 1), &chunks).kernels.size(),
            kMaxChunkRows + 1);
  EXPECT_EQ(chunks, 2U);
}

TEST(Chunk, SplitsABatchWithTooMuchTextAndCutsOverlongTexts) {
  Batch batch = kernels_from(0, 200);
  for (Kernel& kernel : batch.kernels) {
    kernel.name = batch.strings.intern(std::to_string(kernel.start.ns) + std::string(70'000, 'x'));
  }
  std::size_t chunks = 0;
  const Batch decoded = through_chunks(batch, &chunks);
  ASSERT_EQ(decoded.kernels.size(), 200U);
  EXPECT_GT(chunks, 1U);
  EXPECT_EQ(decoded.strings[decoded.kernels[199].name].size(), kMaxStringBytes);
  EXPECT_TRUE(decoded.strings[decoded.kernels[199].name].starts_with("1990x"));
}

TEST(Chunk, HeaderNumbersChunksAndGivesTheirTimes) {
  ChunkEncoder encoder({7}, 3);
  encoder.encode(kernels_from(0, 4));
  const ChunkHeader header =
      verify_chunk(encoder.encode(kernels_from(100, 2)).at(0)).value_or(ChunkHeader{});
  EXPECT_EQ(header.rank, 3);
  EXPECT_EQ(header.sequence, 1U);
  EXPECT_EQ(header.events_before, 4U);
  EXPECT_EQ(header.first.ns, 100);
  EXPECT_EQ(header.last.ns, 115);
}

TEST(Chunk, DecodesAtAnOddAddressAndOnlyTheTablesAskedFor) {
  Batch batch = kernels_from(0, 3);
  batch.heartbeats.push_back({{1}});
  const std::string shifted = "x" + ChunkEncoder({1}, 0).encode(batch).at(0);
  Batch decoded;
  ASSERT_TRUE(decode_chunk(std::string_view(shifted).substr(1), decoded, {Table::kHeartbeats}));
  EXPECT_EQ(decoded.event_count(), 1U);
}

TEST(Chunk, RefusesEveryFlippedBitAndEveryCut) {
  const std::string chunk = ChunkEncoder({1}, 0).encode(kernels_from(0, 20)).at(0);
  Batch decoded;
  for (std::size_t bit = 0; bit < 8 * chunk.size(); ++bit) {
    std::string damaged = chunk;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    EXPECT_FALSE(decode_chunk(damaged, decoded));
    EXPECT_FALSE(decode_chunk(chunk.substr(0, bit / 8), decoded));
  }
  EXPECT_TRUE(decoded.empty());
}

}  // namespace
}  // namespace dprof::test
