#include "collector/inject/nccl/context.h"

#include <cstdlib>

#include "collector/inject/driver.h"
#include "collector/inject/session.h"

namespace dprof::inject::nccl {
namespace {

/// Open at once. Each costs NCCL megabytes of GPU memory, so it runs out first.
constexpr std::size_t kMaxContexts = 8192;
/// Assumed where the size is not told. Only the counters that are used take memory.
constexpr int kMostPeers = 1 << 17;

constinit std::array<Context, kMaxContexts> contexts;
constinit std::atomic<std::uint64_t> contexts_opened{0};

/// NCCL has made the communicator's device current. This creates no CUDA context.
int current_device() {
  int device = -1;
  auto* get_device = driver_function<int(int*)>("cuCtxGetDevice");
  return get_device != nullptr && get_device(&device) == 0 ? device : -1;
}

}  // namespace

Context* Context::open(int size) noexcept {
  const std::uint64_t generation = contexts_opened.fetch_add(1) + 1;
  for (std::size_t slot = 0; slot < kMaxContexts; ++slot) {
    Context& context = contexts[slot];
    std::uint64_t free = 0;
    if (!context.token_.compare_exchange_strong(free, generation * kMaxContexts + slot)) {
      continue;
    }
    const int peers = size > 0 ? size : kMostPeers;
    context.messages_ = static_cast<std::int64_t*>(std::calloc(peers, 2 * sizeof(std::int64_t)));
    context.peers_ = context.messages_ != nullptr ? peers : 0;
    context.size_ = size;
    context.device_ = current_device();
    context.ordinal_ = 0;
    context.sequences_ = {};
    context.announced_.store(false);
    return &context;
  }
  return nullptr;
}

Context* Context::find(const void* token) noexcept {
  const auto number = reinterpret_cast<std::uintptr_t>(token);
  Context& context = contexts[number % kMaxContexts];
  return number != 0 && context.token() == number ? &context : nullptr;
}

void Context::close() noexcept {
  peers_ = 0;
  std::free(messages_);
  token_.store(0);
}

void Context::announce(std::uint64_t id, const char* name, int position) noexcept {
  if (!announced_.load(std::memory_order_relaxed) && !announced_.exchange(true)) {
    emit(ring::CommunicatorRecord{ring::now_ns(), token(), id, size_, position, device_},
         ring::Weight::kFact, name != nullptr ? name : "");
  }
}

}  // namespace dprof::inject::nccl
