#include "collector/inject/mpi/numbering.h"

#include <gtest/gtest.h>

namespace dprof::inject::mpi {
namespace {

std::int64_t post(Numbering& numbering, std::uint64_t id, Channel channel) {
  ring::MpiOperationRecord receive{
      .id = id, .peer = channel.first, .tag = channel.second, .function = ring::MpiFunction::kRecv};
  numbering.start(receive);
  return receive.sequence;
}

TEST(Numbering, AReceiveBehindAWildcardWaitsForItsNumber) {
  Numbering numbering;
  EXPECT_EQ(post(numbering, 1, {kAny, 5}), kAny);
  EXPECT_EQ(post(numbering, 2, {3, 5}), kAny);
  EXPECT_EQ(post(numbering, 3, {3, 5}), kAny);
  EXPECT_EQ(post(numbering, 4, {3, 6}), 0);
  EXPECT_EQ(numbering.resolve(1, {kAny, 5}, {3, 5}).sequence, 0);
  EXPECT_EQ(numbering.resolve(3, {3, 5}, {3, 5}).sequence, 2);
  EXPECT_EQ(numbering.resolve(2, {3, 5}, {3, 5}).sequence, 1);
  EXPECT_EQ(post(numbering, 5, {3, 5}), 3);
}

TEST(Numbering, WildcardsThatAreAwaitedOutOfOrderAreOwnedUpTo) {
  Numbering numbering;
  post(numbering, 1, {kAny, kAny});
  post(numbering, 2, {kAny, kAny});
  EXPECT_FALSE(numbering.resolve(2, {kAny, kAny}, {3, 5}).is_out_of_order);
  EXPECT_TRUE(numbering.resolve(1, {kAny, kAny}, {3, 5}).is_out_of_order);
}

}  // namespace
}  // namespace dprof::inject::mpi
