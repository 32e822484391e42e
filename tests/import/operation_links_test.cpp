#include "trace/import/operation_links.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace dprof::import {
namespace {

using enum Function;
using testing::ElementsAre;

class Linking : public testing::Test {
 protected:
  void request(RequestSource source, Nanos start, Nanos end, const Operation& operation = {}) {
    requests_.push_back({{{start}, {end}}, kThread, source, operation});
  }

  void label(std::string_view name, Nanos start, Nanos end) {
    requests_.push_back(request_from_label(name, {{start}, {end}}, kThread).value_or(Request{}));
  }

  void kernel(Nanos start, std::optional<Nanos> launched, Function named = kSendRecv,
              CudaCallKind kind = CudaCallKind::kLaunch) {
    const Correlation correlation = launched.value_or(0);
    kernels_.push_back({{.start = {start}, .end = {start + 1}, .correlation = correlation}, named});
    if (launched) {
      kernels_.back().launch = {{*launched}, correlation, kThread, kind};
    }
  }

  template <class Field>
  std::vector<Field> linked(Field Operation::*field, int rank = 0) {
    OperationLinker linker(requests_, rank);
    for (const CommunicationKernel& each : kernels_) {
      if (each.launch) {
        linker.note_launch(*each.launch);
      }
    }
    std::vector<CommunicationKernel> kernels = kernels_;
    std::vector<Field> values;
    for (const Operation& operation : linker.link(kernels)) {
      values.push_back(operation.*field);
    }
    return values;
  }

 private:
  static constexpr ThreadId kThread = 5;
  std::vector<Request> requests_;
  std::vector<CommunicationKernel> kernels_;
};

TEST_F(Linking, TheLabelAroundALaunchOutranksTheKernelsName) {
  label("nccl:all_reduce", 10, 20);
  kernel(100, 15);
  kernel(200, 25);
  EXPECT_THAT(linked(&Operation::function), ElementsAre(kAllReduce, kSendRecv));
}

TEST_F(Linking, ALabelsPeerCountsOnlyWhereItsGroupIsNumberedLikeTheJob) {
  label("nccl:recv 1<-0", 10, 20);
  kernel(100, 15);
  EXPECT_THAT(linked(&Operation::peer, 1), ElementsAre(0));
  EXPECT_THAT(linked(&Operation::peer, 3), ElementsAre(dprof::kUnknown));
}

TEST_F(Linking, ACoalescedKernelHoldsTheTransfersAskedForSinceTheLastLaunch) {
  request(RequestSource::kArguments, 1, 9, {.function = kAllReduce});
  kernel(50, 5);
  request(RequestSource::kArguments, 10, 11, {.peer = 1, .function = kSend});
  request(RequestSource::kArguments, 12, 13, {.peer = 3, .function = kRecv});
  label("nccl:coalesced", 14, 20);
  kernel(100, 15);
  EXPECT_THAT(linked(&Operation::function), ElementsAre(kAllReduce, kSend, kRecv));
  EXPECT_THAT(linked(&Operation::correlation), ElementsAre(5, 15, 15));
}

TEST_F(Linking, ACoalescedRangeThatStaysOpenTakesNothingFromLaterOnes) {
  for (const Nanos start : {10, 30}) {
    request(RequestSource::kArguments, start, start + 1, {.peer = 1, .function = kSend});
    request(RequestSource::kArguments, start + 2, start + 3, {.peer = 1, .function = kRecv});
    label("nccl:coalesced", start + 4, 90);
    kernel(start + 100, start + 5);
  }
  EXPECT_THAT(linked(&Operation::correlation), ElementsAre(15, 15, 35, 35));
}

TEST_F(Linking, SendsAndReceivesInsideAnAllToAllAreThatAllToAll) {
  label("nccl:all_to_all, op_id = 7", 1, 30);
  request(RequestSource::kLibrary, 10, 11, {.communicator = {9}, .bytes = 64, .function = kSend});
  request(RequestSource::kLibrary, 12, 13, {.communicator = {9}, .bytes = 64, .function = kRecv});
  request(RequestSource::kGroupEnd, 14, 20);
  kernel(100, 15);
  EXPECT_THAT(linked(&Operation::function), ElementsAre(kAllToAll));
  EXPECT_THAT(linked(&Operation::communicator), ElementsAre(CommunicatorId{9}));
}

TEST_F(Linking, AThreadThatDrivesTwoGpusGivesEachKernelItsOwnCall) {
  request(RequestSource::kLibrary, 10, 11, {.bytes = 1, .function = kAllReduce});
  request(RequestSource::kLibrary, 12, 13, {.bytes = 2, .function = kAllReduce});
  request(RequestSource::kGroupEnd, 14, 20);
  kernel(100, 15);
  kernel(101, 16);
  EXPECT_THAT(linked(&Operation::correlation), ElementsAre(15, 16));
  EXPECT_THAT(linked(&Operation::bytes), ElementsAre(1, 2));
}

TEST_F(Linking, AKernelLaunchedBeforeTheRecordingKeepsItsPlaceAndItsStreamsCommunicator) {
  kernel(100, std::nullopt, kAllGather);
  request(RequestSource::kArguments, 10, 20, {.communicator = {9}, .function = kAllReduce});
  kernel(200, 15);
  EXPECT_THAT(linked(&Operation::function), ElementsAre(kAllGather, kAllReduce));
  EXPECT_THAT(linked(&Operation::communicator), testing::Each(CommunicatorId{9}));
}

TEST_F(Linking, KernelsOfOneGraphLaunchAreToldApartAndKeepTheirLaunch) {
  kernel(100, 15, kAllReduce, CudaCallKind::kGraphLaunch);
  kernel(200, 15, kAllReduce, CudaCallKind::kGraphLaunch);
  const auto nodes = linked(&Operation::graph_node);
  ASSERT_EQ(nodes.size(), 2U);
  EXPECT_NE(nodes[0], nodes[1]);
  EXPECT_THAT(nodes, testing::Each(testing::Ne(0U)));
  EXPECT_THAT(linked(&Operation::correlation), ElementsAre(15, 15));
}

}  // namespace
}  // namespace dprof::import
