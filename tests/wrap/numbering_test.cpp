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

TEST(Numbering, ReceivesBehindACancelledOneMoveUp) {
  Numbering numbering;
  const Channel channel{3, 5};
  for (const std::uint64_t id : {1, 2, 3, 4}) {
    post(numbering, id, channel);
  }
  numbering.cancel(2, channel, 1);
  EXPECT_EQ(post(numbering, 5, channel), 3);
  EXPECT_EQ(numbering.confirm(1, channel, 0), 0);
  numbering.cancel(3, channel, 2);
  EXPECT_EQ(numbering.confirm(4, channel, 3), 1);
  EXPECT_EQ(numbering.confirm(5, channel, 3), 2);
  EXPECT_EQ(post(numbering, 6, channel), 3);
  EXPECT_EQ(numbering.confirm(6, channel, 3), 3);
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
