// Runs writers, the NCCL plugin and a reader in one process, for ThreadSanitizer to watch. A proxy
// thread uses each collective's handle after its end, and most collectives get no children.

#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>
#include <vector>

#include "collector/inject/nccl/abi.h"
#include "collector/inject/session.h"
#include "collector/ring/nccl_records.h"
#include "collector/ring/reader.h"

namespace nccl = dprof::inject::nccl;
namespace ring = dprof::ring;

extern "C" nccl::Plugin<4> ncclProfiler_v4;

namespace {

constexpr int kCollectives = 100'000;
constexpr int kWriters = 4;
constexpr int kRecordsEach = 20'000;

ring::Shared memory;
std::atomic<void*> newest_collective = nullptr;

/// Keeps the pool from filling, so that every record must arrive.
void pace() {
  while (ring::claimed_blocks(memory) > 16) {
    std::this_thread::yield();
  }
}

void write_in_order() {
  for (std::int64_t i = 0; i < kRecordsEach; ++i) {
    pace();
    dprof::inject::emit(ring::NvtxPopRecord{i}, ring::Weight::kEvent, std::string(i % 100, 'x'));
  }
}

void enqueue_collectives(void* context) {
  nccl::Descriptor<4> event{.type = nccl::kColl, .coll = {.function = "AllReduce"}};
  for (; event.coll.sequence < kCollectives; ++event.coll.sequence) {
    void* handle = nullptr;
    ncclProfiler_v4.start_event(context, &handle, &event);
    ncclProfiler_v4.stop_event(handle);
    newest_collective = handle;
    if (event.coll.sequence % 64 == 0) {
      pace();
    }
  }
}

void run_proxy(void* context) {
  for (int i = 0; i < 5'000; ++i) {
    pace();
    nccl::Descriptor<4> event{
        .type = nccl::kProxyOp, .parent = newest_collective, .proxy_op = {.pid = getpid()}};
    void* handle = nullptr;
    ncclProfiler_v4.start_event(context, &handle, &event);
    ncclProfiler_v4.record_state(event.parent, nccl::kSendWait, nullptr);
    ncclProfiler_v4.stop_event(handle);
  }
}

}  // namespace

int main() {
  memory.level = ring::Level::kFull;
  memory.keepers = ring::kMostKeepers - 3;  // So half of the threads borrow.
  dprof::inject::detail::attached = &memory;
  void* context = nullptr;
  int mask = 0;
  ncclProfiler_v4.init(&context, &mask, nullptr, 1, 1, 2, 0, nullptr);

  std::atomic<bool> done = false;
  std::thread producers([&] {
    std::vector<std::jthread> threads;
    threads.emplace_back(enqueue_collectives, context);
    threads.emplace_back(run_proxy, context);
    for (int i = 0; i < kWriters; ++i) {
      threads.emplace_back(write_in_order);
    }
    threads.clear();
    done = true;
  });

  ring::Reader reader(memory);
  std::map<std::uint32_t, std::int64_t> next;
  int collectives = 0;
  int in_order = 0;
  const auto check = [&](const ring::Record& record) {
    if (record.type == ring::NcclCallRecord::kType) {
      collectives += record.as<ring::NcclCallRecord>().sequence == collectives ? 1 : 0;
    } else if (record.type == ring::NvtxPopRecord::kType) {
      const std::int64_t number = next[record.thread]++;
      const bool sound = record.as<ring::NvtxPopRecord>().time == number &&
                         record.tail<ring::NvtxPopRecord>() == std::string(number % 100, 'x');
      in_order += sound ? 1 : 0;
    }
  };
  for (bool last = false; !last; std::this_thread::yield()) {
    last = done;
    reader.read([](auto... /*thread*/) {}, check);
  }
  producers.join();
  std::printf("%d collectives, %d records in order\n", collectives, in_order);
}
