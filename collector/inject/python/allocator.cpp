// Follows PyTorch's caching allocator for CUDA, and writes a memory reading whenever a phase ends.
//
// The allocator tells PyTorch's profiler its totals after every allocation and release, by a call
// from libc10_cuda into libc10. That call is redirected through here. Its mangled name spells out
// its parameters, so a release that changes them is not hooked at all. The peak of every stretch is
// then exact, at the cost of a few stores, and the job's own statistics are never reset.

#include <array>
#include <atomic>
#include <new>
#include <string>
#include <string_view>

#include "collector/inject/api.h"
#include "collector/inject/loaded_object.h"
#include "collector/ring/origin_records.h"

namespace dprof::inject::allocator {
namespace {

constexpr std::string_view kReportName = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr std::string_view kAllocatorLibrary = "/libc10_cuda";

/// By the numbers of `_dprof/memory.py`.
constexpr std::array<std::string_view, 4> kPhaseNames{"other", "forward", "backward", "optimizer"};
constexpr std::size_t kMostDevices = 64;
constexpr std::int64_t kNotKnown = -1;
/// A job that has no phases gets a reading this often. The clock is read only now and then.
constexpr std::int64_t kLongestStretchNs = 250'000'000;
constexpr std::uint32_t kChangesBetweenLooks = 64;
/// A device on which nothing has changed is read no more often than this.
constexpr std::int64_t kShortestIdleStretchNs = 1'000'000;
constexpr auto kRelaxed = std::memory_order_relaxed;

/// `c10::Device`.
struct TorchDevice {
  std::int8_t type;
  std::int8_t index;
};

/// The allocator changes these under its own lock for the device. A reading may be taken on another
/// thread meanwhile, and at worst counts an allocation in the next stretch.
struct alignas(64) Totals {
  std::atomic<std::int64_t> allocated{0};
  std::atomic<std::int64_t> reserved{0};
  std::atomic<std::int64_t> peak{0};           ///< Of the stretch.
  std::atomic<std::int64_t> peak_reserved{0};  ///< Likewise.
  std::atomic<std::int64_t> highest{0};
  std::atomic<std::int64_t> capacity{kNotKnown};
  std::atomic<std::int64_t> read_at{0};
  std::atomic<std::uint32_t> changes{0};  ///< In the stretch.
};

using Report = void (*)(void*, std::int64_t, std::size_t, std::size_t, TorchDevice);

constinit Report report_to_profiler = nullptr;
constinit std::array<Totals, kMostDevices> devices;
constinit std::atomic<std::size_t> device_count{0};  ///< No later one has been used.
constinit std::atomic<std::uint32_t> current_phase{0};
constinit std::atomic<bool> places_peaks{false};

bool is_recording() {
  return dprof_level(ring::kPythonSource) != ring::Level::kOff;
}

std::string_view phase_name() {
  return kPhaseNames[current_phase.load(kRelaxed) % kPhaseNames.size()];
}

/// Ends the device's stretch and begins the next.
ring::MemoryReadingRecord take_reading(std::size_t device, std::int64_t now) {
  Totals& totals = devices[device];
  const std::int64_t allocated = totals.allocated.load(kRelaxed);
  totals.changes.store(0, kRelaxed);
  totals.read_at.store(now, kRelaxed);
  return {.time = now,
          .allocated_bytes = allocated,
          .reserved_bytes = totals.peak_reserved.exchange(totals.reserved.load(kRelaxed), kRelaxed),
          .peak_bytes = totals.peak.exchange(allocated, kRelaxed),
          .highest_bytes = totals.highest.load(kRelaxed),
          .capacity_bytes = totals.capacity.load(kRelaxed),
          .requested_bytes = kNotKnown,
          .device = static_cast<std::int64_t>(device)};
}

void write_reading(std::size_t device, std::int64_t now) {
  const ring::MemoryReadingRecord reading = take_reading(device, now);
  if (is_recording()) {
    write_record(reading, ring::Weight::kEvent, phase_name());
  }
}

bool raise_to(std::atomic<std::int64_t>& most, std::int64_t value) {
  const bool is_higher = value > most.load(kRelaxed);
  if (is_higher) {
    most.store(value, kRelaxed);
  }
  return is_higher;
}

void note_device(std::size_t device) {
  std::size_t count = device_count.load(kRelaxed);
  while (count <= device && !device_count.compare_exchange_weak(count, device + 1, kRelaxed)) {
  }
}

void note_totals(std::size_t device, std::int64_t allocated, std::int64_t reserved) {
  Totals& totals = devices[device];
  note_device(device);
  totals.allocated.store(allocated, kRelaxed);
  totals.reserved.store(reserved, kRelaxed);
  raise_to(totals.peak_reserved, reserved);
  raise_to(totals.highest, allocated);
  if (raise_to(totals.peak, allocated) && places_peaks.load(kRelaxed)) {
    write_record(
        ring::MemoryPeakRecord{ring::now_ns(), allocated, static_cast<std::int64_t>(device)},
        ring::Weight::kDetail);
  }
  const std::uint32_t changes = totals.changes.load(kRelaxed) + 1;
  totals.changes.store(changes, kRelaxed);
  if (changes % kChangesBetweenLooks == 0) {
    if (const std::int64_t now = ring::now_ns();
        now - totals.read_at.load(kRelaxed) > kLongestStretchNs) {
      write_reading(device, now);
    }
  }
}

void on_change(void* block, std::int64_t bytes, std::size_t allocated, std::size_t reserved,
               TorchDevice device) {
  if (const auto index = static_cast<std::uint8_t>(device.index); index < kMostDevices) {
    note_totals(index, static_cast<std::int64_t>(allocated), static_cast<std::int64_t>(reserved));
  }
  report_to_profiler(block, bytes, allocated, reserved, device);
}

}  // namespace

/// Call once PyTorch is loaded. False if it has no allocator for CUDA, or one that reports
/// otherwise.
DPROF_EXPORT bool dprof_hook_allocator() noexcept {
  for_each_object([](const LoadedObject& object) {
    if (report_to_profiler == nullptr) {
      report_to_profiler = reinterpret_cast<Report>(object.address_of(kReportName));
    }
  });
  bool is_hooked = false;
  for_each_object([&](const LoadedObject& object) {
    if (report_to_profiler != nullptr &&
        std::string_view(object.path()).find(kAllocatorLibrary) != std::string_view::npos) {
      object.for_each_reference([&](const char* symbol, const std::uintptr_t& word) {
        if (symbol == kReportName) {
          is_hooked |= object.overwrite(word, reinterpret_cast<std::uintptr_t>(&on_change));
        }
      });
    }
  });
  return is_hooked;
}

/// Ends the stretch of every device that is in use. `has_scopes` tells whether modules and
/// operators are recorded in the phase that begins.
DPROF_EXPORT void dprof_memory_phase(std::uint32_t phase, bool has_scopes) noexcept {
  const std::int64_t now = ring::now_ns();
  for (std::size_t device = 0; device < device_count.load(kRelaxed); ++device) {
    const Totals& totals = devices[device];
    if (totals.changes.load(kRelaxed) > 0 ||
        (totals.highest.load(kRelaxed) > 0 &&
         now - totals.read_at.load(kRelaxed) > kShortestIdleStretchNs)) {
      write_reading(device, now);
    }
  }
  current_phase.store(phase, kRelaxed);
  places_peaks.store(has_scopes, kRelaxed);
}

/// The most that has been allocated at once. 0 for a device that is not in use.
DPROF_EXPORT std::int64_t dprof_highest_memory(std::uint32_t device) noexcept {
  return device < kMostDevices ? devices[device].highest.load(kRelaxed) : 0;
}

DPROF_EXPORT void dprof_memory_capacity(std::uint32_t device, std::int64_t bytes) noexcept {
  if (device < kMostDevices) {
    devices[device].capacity.store(bytes, kRelaxed);
  }
}

/// Written at any capture level. The totals are given anew, since the allocator does not report
/// that it has emptied its cache.
DPROF_EXPORT void dprof_out_of_memory(std::uint32_t device, std::int64_t requested,
                                      std::int64_t allocated, std::int64_t reserved,
                                      const char* holders, const char* stack) noexcept {
  if (device >= kMostDevices) {
    return;
  }
  is_recording();  // Attaches the process.
  write_reading(device, ring::now_ns());
  devices[device].reserved.store(reserved, kRelaxed);
  ring::MemoryReadingRecord reading = take_reading(device, ring::now_ns());
  reading.allocated_bytes = reading.peak_bytes = allocated;
  reading.reserved_bytes = reserved;
  reading.requested_bytes = requested;
  try {
    const std::string tail = std::string(phase_name()) + '\0' + holders + '\0' + stack;
    write_record(reading, ring::Weight::kFact, tail);
  } catch (const std::bad_alloc&) {
    write_record(reading, ring::Weight::kFact, phase_name());
  }
}

}  // namespace dprof::inject::allocator
