// Groups and their roles, all-to-alls, and communication that has no kernel of NCCL's.
#include <functional>

#include "analysis/match/group_roles.h"
#include "tests/analysis/test_job.h"

namespace dprof::test {
namespace {

using analysis::GroupRole;
using testing::ElementsAre;

constexpr int kLayoutSteps = 8;
constexpr Nanos kLayoutStep = 100 * kMs;

/// `step` is given a rank, its number, the step's number and its start.
void run_layout_steps(TestJob& job, int ranks,
                      const std::function<void(TestRank&, int, int, Nanos)>& step) {
  for (int rank = 0; rank < ranks; ++rank) {
    for (int number = 0; number < kLayoutSteps; ++number) {
      const Nanos start = (number + 1) * kLayoutStep;
      job[rank].range("step", start, start + kLayoutStep);
      step(job[rank], rank, number, start);
    }
  }
}

/// A send to each of four members and a receive from each, in one kernel.
std::vector<Call> sends_to_all(int rank, std::int64_t sequence,
                               const std::function<std::int64_t(int, int)>& bytes) {
  std::vector<Call> calls;
  for (int peer = 0; peer < 4; ++peer) {
    calls.push_back({sequence, Function::kSend, kWorld, bytes(rank, peer), peer});
    calls.push_back({sequence, Function::kRecv, kWorld, bytes(peer, rank), peer});
  }
  return calls;
}

TEST(Layout, NamesGiveRoles) {
  using enum GroupRole;
  const std::pair<const char*, std::optional<GroupRole>> names[] = {
      {"mesh_tp", kTensor},
      {"mesh_dp_shard_cp", kData},
      {"mesh_pp", kPipeline},
      {"mesh_ep", kExpert},
      {"CONTEXT_PARALLEL_GROUP", kContext},
      {"EXPERT_MODEL_PARALLEL_GROUP", kExpert},
      {"EXPERT_DATA_PARALLEL_GROUP", kData},
      {"DATA_PARALLEL_GROUP_WITH_CP", kData},
      {"TENSOR_AND_DATA_PARALLEL_GROUP", std::nullopt},
      {"MODEL_PARALLEL_GROUP", std::nullopt},
      {"default_pg", std::nullopt},
      {"output_group", std::nullopt}};
  for (const auto& [name, role] : names) {
    EXPECT_EQ(analysis::role_named(name), role) << name;
  }
}

TEST(Layout, TheSendsAndReceivesOfAnAllToAllAreOneOperation) {
  const auto dispatch = [](int, int to) -> std::int64_t { return to == 1 ? 3'000'000 : 1'000'000; };
  const auto combine = [&](int from, int to) { return dispatch(to, from); };
  TestJob job(4);
  run_layout_steps(job, 4, [&](TestRank& own, int rank, int step, Nanos start) {
    for (int layer = 0; layer < 2; ++layer) {
      const Nanos at = start + layer * 50 * kMs;
      const Nanos done = at + (rank == 1 ? 39 : 19) * kMs;
      own.fused(at, at + 9 * kMs, sends_to_all(rank, 4 * step + 2 * layer, dispatch));
      own.kernel("experts", at + 9 * kMs, done);
      own.fused(done, at + 48 * kMs, sends_to_all(rank, 4 * step + 2 * layer + 1, combine));
    }
  });
  const analysis::Result result = job.analyse();
  ASSERT_EQ(result.operations.size(), 1U);
  const analysis::OperationSummary& all = result.operations[0];
  EXPECT_EQ(all.function, Function::kAllToAll);
  EXPECT_EQ(all.count, 4 * kLayoutSteps);
  // Three of four ranks wait for 20 ms in every other one.
  EXPECT_EQ(all.wait_ns, 2 * kLayoutSteps * 15 * kMs);
  EXPECT_EQ(all.total_ns, 2 * kLayoutSteps * (15 + 18) * kMs);
  EXPECT_DOUBLE_EQ(all.bus_bandwidth_gbps.value_or(0), 1) << "9 MB cross rank 1's link in 9 ms";
  ASSERT_EQ(result.parallelism.all_to_all.size(), 16U);
  EXPECT_EQ(result.parallelism.all_to_all[1].bytes, 2 * kLayoutSteps * 4'000'000);
  EXPECT_EQ(result.parallelism.all_to_all[2].bytes, 2 * kLayoutSteps * 2'000'000);
  EXPECT_EQ(result.parallelism.groups.at(0).role, GroupRole::kExpert);
}

TEST(Layout, ARingIsNoAllToAll) {
  TestJob job(4);
  run_layout_steps(job, 4, [](TestRank& own, int rank, int step, Nanos start) {
    for (int hop = 0; hop < 3; ++hop) {
      own.kernel("attention", start + hop * 30 * kMs, start + (hop * 30 + 20) * kMs);
      own.fused(start + (hop * 30 + 20) * kMs, start + (hop * 30 + 25) * kMs,
                {{3 * step + hop, Function::kSend, kWorld, 4096, (rank + 1) % 4},
                 {3 * step + hop, Function::kRecv, kWorld, 4096, (rank + 3) % 4}});
    }
  });
  const analysis::Result result = job.analyse();
  EXPECT_EQ(result.operations.at(0).function, Function::kSend);
  EXPECT_EQ(result.parallelism.groups.at(0).role, GroupRole::kContext);
}

TEST(Layout, ACallWithNoKernelRunsInTheCopiesThatFollowIt) {
  TestJob job(2);
  run_layout_steps(job, 2, [](TestRank& own, int rank, int step, Nanos start) {
    // Rank 1 computes for longer, and the copies of both begin once it is ready.
    const Correlation gemm = own.kernel("gemm", start, start + (rank == 1 ? 70 : 40) * kMs);
    own.enqueue(start + kMs, {step, Function::kAllGather, kWorld, 20'000'000});
    for (int part = 0; part < 2; ++part) {
      const Correlation id = (Correlation{1} << 32) + 2 * gemm + part;
      const LocalTime issued = own.at(start + (2 + part) * kMs);
      own.batch.cuda_calls.push_back({.start = issued,
                                      .end = issued,
                                      .thread = 1,
                                      .correlation = id,
                                      .kind = CudaCallKind::kCopy});
      own.batch.memory_ops.push_back({.start = own.at(start + (70 + 10 * part) * kMs),
                                      .end = own.at(start + (80 + 10 * part) * kMs),
                                      .stream = 9,
                                      .correlation = id,
                                      .kind = MemoryOpKind::kPeerToPeer});
    }
  });
  const analysis::Result result = job.analyse();
  EXPECT_THAT(counts(result), ElementsAre(kLayoutSteps, 0, 0));
  EXPECT_DOUBLE_EQ(result.operations.at(0).bus_bandwidth_gbps.value_or(0), 1);
  EXPECT_EQ(result.rows[0].totals.wait_ns, kLayoutSteps * 30 * kMs);
  EXPECT_EQ(result.rows[0].totals.transfer_ns, kLayoutSteps * 20 * kMs);
  EXPECT_EQ(result.rows[0].totals.exposed_memory_ns, 0);
}

TEST(Layout, GlooGivesFiguresOnlyWithAPeer) {
  TestJob job(2);
  run_layout_steps(job, 2, [](TestRank& own, int, int step, Nanos start) {
    own.batch.add_source("gloo", true);
    own.mpi_finish(own.mpi_start(start + 10 * kMs, {step}), start + 40 * kMs, 0);
    own.batch.operations.back().library = Library::kGloo;
    own.batch.operations.back().thread = 2;
  });
  EXPECT_EQ(job.analyse().rows.at(0).totals.exposed_comm_ns, kLayoutSteps * 30 * kMs);
  job.lose(1);
  const analysis::Result alone = analysis::analyse(job.run(), {}).result;
  EXPECT_EQ(alone.rows.at(0).totals.comm_ns, std::nullopt);
  EXPECT_EQ(alone.iterations.size(), kLayoutSteps);
}

TEST(Layout, AServerIsKnownByItsGraphsAndItsLargerEagerSteps) {
  TestJob job(2);
  constexpr int kTokens = 30;
  for (int rank = 0; rank < 2; ++rank) {
    TestRank& own = job[rank];
    Nanos now = kSecond;
    for (int token = 0; token < kTokens; ++token) {
      if (token % 10 == 5) {
        own.kernel("gemm", now, now + 20 * kMs);
        own.nccl(now + 20 * kMs, now + 21 * kMs,
                 {token / 10, Function::kAllReduce, kWorld, 1 << 20});
        now += 21 * kMs;
      }
      const Correlation graph = (Correlation{1} << 32) + token;
      own.batch.cuda_calls.push_back({.start = own.at(now),
                                      .end = own.at(now),
                                      .thread = 1,
                                      .correlation = graph,
                                      .kind = CudaCallKind::kGraphLaunch});
      const Nanos launch = now;
      for (std::uint64_t node = 0; node < 16; ++node, now += 100 * kUs) {
        own.batch.kernels.push_back(
            {.start = own.at(now),
             .end = own.at(now + 100 * kUs),
             .name = own.batch.strings.intern(node % 2 == 0 ? "gemm" : kNcclKernel),
             .correlation = graph,
             .graph_node = node + 1});
        if (node % 2 == 1) {
          own.enqueue(launch, {.sequence = static_cast<std::int64_t>(node),
                               .bytes = 4096,
                               .replay = static_cast<std::uint32_t>(token + 1)});
          own.batch.operations.back().correlation = graph;
          own.batch.operations.back().graph_node = node + 1;
        }
      }
    }
  }
  const analysis::Result result = job.analyse();
  ASSERT_EQ(result.serving.size(), 2U);
  EXPECT_EQ(result.serving[0].iterations.size(), 3U);
  EXPECT_TRUE(result.serving[0].is_inferred);
  EXPECT_EQ(result.serving[1].p50_ns, 1600 * kUs);
}

}  // namespace
}  // namespace dprof::test
