#include "launch/memory/heap.h"

#include <malloc.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "launch/memory/spill_file.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

constexpr const char* kBudgetVariable = "DPROF_SPILL_ABOVE";
constexpr std::int64_t kUsualBudget = std::int64_t{3} << 29;
/// Smaller blocks stay in memory, and with them the spill file's own records.
constexpr std::size_t kLargeBytes = 32 << 10;

constinit std::atomic<std::int64_t> budget_bytes{INT64_MAX};
constinit std::atomic<std::int64_t> large_bytes{0};  ///< Of those in memory.
/// Never destroyed, since blocks are released until the process ends.
constinit std::atomic<SpillFile*> spill_file{nullptr};

/// /tmp is often in memory, and /var/tmp is not.
SpillFile* open_spill_file() {
  const char* named = std::getenv("TMPDIR");
  auto* file = new SpillFile(named != nullptr && *named != '\0' ? named : "/tmp");
  if (!file->is_open()) {
    delete file;
    file = new SpillFile("/var/tmp");
  }
  spill_file.store(file);
  return file;
}

std::int64_t size_if_large(void* block) {
  const std::size_t bytes = malloc_usable_size(block);
  return bytes >= kLargeBytes ? static_cast<std::int64_t>(bytes) : 0;
}

}  // namespace

void prepare_heap_for_analysis() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  const char* named = std::getenv(kBudgetVariable);
  budget_bytes = named != nullptr ? parse_bytes(named, kBudgetVariable) : kUsualBudget;
}

void* allocate(std::size_t bytes) noexcept {
  if (bytes >= kLargeBytes && static_cast<std::int64_t>(bytes) > budget_bytes - large_bytes) {
    static SpillFile* const file = open_spill_file();
    if (void* block = file->allocate(bytes)) {
      return block;
    }
  }
  void* block = std::malloc(bytes);
  if (const std::int64_t size = size_if_large(block); size != 0) {
    large_bytes += size;
  }
  return block;
}

void release(void* block) noexcept {
  if (SpillFile* file = spill_file.load(); file != nullptr && file->holds(block)) {
    return file->release(block);
  }
  if (const std::int64_t size = size_if_large(block); size != 0) {
    large_bytes -= size;
  }
  std::free(block);
}

}  // namespace dprof::launch
