#include "launch/memory/spill_file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <span>
#include <vector>

namespace dprof::launch {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

class Spill : public testing::Test {
 protected:
  void SetUp() override {
    if (!file.is_open() || file.allocate(1) == nullptr) {
      GTEST_SKIP() << "the build folder's file system cannot hold a spill file";
    }
  }

  SpillFile file{"."};
};

TEST_F(Spill, KeepsEveryBlockIntactWhileOthersComeAndGo) {
  std::mt19937 random(1);
  std::vector<std::span<char>> blocks(32);
  for (int round = 0; round < 500; ++round) {
    const std::size_t index = random() % blocks.size();
    std::span<char>& block = blocks[index];
    if (!block.empty()) {
      ASSERT_EQ(std::string_view(block.data(), block.size()).find_first_not_of(block[0]),
                std::string_view::npos);
      ASSERT_EQ(block[0], static_cast<char>(index));
      file.release(block.data());
    }
    const std::size_t bytes = 1 + random() % (kMebibyte / 8);
    block = {static_cast<char*>(file.allocate(bytes)), bytes};
    ASSERT_TRUE(file.holds(block.data()));
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block.data()) % alignof(std::max_align_t), 0U);
    std::fill(block.begin(), block.end(), static_cast<char>(index));
  }
  EXPECT_FALSE(file.holds(&random));
  EXPECT_FALSE(file.holds(nullptr));
}

TEST_F(Spill, JoinsFreedNeighboursAndGrowsBehindThem) {
  void* first = file.allocate(kMebibyte);
  void* second = file.allocate(kMebibyte);
  void* third = file.allocate(kMebibyte);
  for (void* block : {first, third, second}) {
    file.release(block);
  }
  EXPECT_EQ(file.allocate(40 * kMebibyte), first);
}

TEST(SpillFile, HasNoRoomInAFolderThatIsMissingOrInMemory) {
  for (const char* folder : {"/no/such/folder", "/dev/shm"}) {
    SpillFile file(folder);
    EXPECT_EQ(file.allocate(kMebibyte), nullptr) << folder;
    EXPECT_FALSE(file.holds(nullptr));
  }
}

}  // namespace
}  // namespace dprof::launch
