// The part of CUPTI that samples a GPU's performance monitors (PM sampling), as in
// cupti_pmsampling.h and cupti_profiler_host.h of CUDA 12.6 and later.
//
// Each function takes one structure, which begins with its own size up to the end of its last
// field.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collector/host/shared_library.h"

namespace dprof::collector::pm {

constexpr int kOutOfMemory = 8;
constexpr int kHardwareBusy = 26;
constexpr int kNoPermission = 35;
constexpr int kNoPermissionInVirtualMachine = 40;

constexpr VendorFunction<int, const char**> kResultText{"cuptiGetResultString"};
constexpr VendorFunction<std::uint64_t (*)()> kRegisterClock{
    "cuptiActivityRegisterTimestampCallback"};

template <class Call>
struct Parameters {
  std::size_t size = sizeof(Call);
  void* reserved = nullptr;
};

struct Initialize : Parameters<Initialize> {
  static constexpr const char* kName = "cuptiProfilerInitialize";
};

struct ChipName : Parameters<ChipName> {
  static constexpr const char* kName = "cuptiDeviceGetChipName";
  std::size_t device = 0;
  const char* chip = nullptr;
};

// These need no GPU.

struct OpenHost : Parameters<OpenHost> {
  static constexpr const char* kName = "cuptiProfilerHostInitialize";
  int profiler = 1;  ///< PM sampling.
  const char* chip = nullptr;
  const std::uint8_t* availability = nullptr;
  void* host = nullptr;
};

struct CloseHost : Parameters<CloseHost> {
  static constexpr const char* kName = "cuptiProfilerHostDeinitialize";
  void* host = nullptr;
};

struct BaseMetrics : Parameters<BaseMetrics> {
  static constexpr const char* kName = "cuptiProfilerHostGetBaseMetrics";
  static constexpr int kTypes = 3;  ///< Counters, ratios and throughputs.
  void* host = nullptr;
  int type = 0;
  const char** names = nullptr;
  std::size_t count = 0;
};

struct AddMetrics : Parameters<AddMetrics> {
  static constexpr const char* kName = "cuptiProfilerHostConfigAddMetrics";
  void* host = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
};

struct ConfigSize : Parameters<ConfigSize> {
  static constexpr const char* kName = "cuptiProfilerHostGetConfigImageSize";
  void* host = nullptr;
  std::size_t bytes = 0;
};

struct Config : Parameters<Config> {
  static constexpr const char* kName = "cuptiProfilerHostGetConfigImage";
  void* host = nullptr;
  std::size_t bytes = 0;
  std::uint8_t* config = nullptr;
};

struct Passes : Parameters<Passes> {
  static constexpr const char* kName = "cuptiProfilerHostGetNumOfPasses";
  std::size_t bytes = 0;
  const std::uint8_t* config = nullptr;
  std::size_t passes = 0;
};

struct Evaluate : Parameters<Evaluate> {
  static constexpr const char* kName = "cuptiProfilerHostEvaluateToGpuValues";
  void* host = nullptr;
  const std::uint8_t* data = nullptr;
  std::size_t bytes = 0;
  std::size_t sample = 0;
  const char* const* names = nullptr;
  std::size_t count = 0;
  double* values = nullptr;
};

// A GPU has one session at a time, in all processes together.

struct Enable : Parameters<Enable> {
  static constexpr const char* kName = "cuptiPmSamplingEnable";
  std::size_t device = 0;
  void* session = nullptr;
};

struct Disable : Parameters<Disable> {
  static constexpr const char* kName = "cuptiPmSamplingDisable";
  void* session = nullptr;
};

struct Configure : Parameters<Configure> {
  static constexpr const char* kName = "cuptiPmSamplingSetConfig";
  enum Trigger : int { kCycles, kNanoseconds };  // NOLINT(performance-enum-size): CUPTI's layout.
  void* session = nullptr;
  std::size_t bytes = 0;
  const std::uint8_t* config = nullptr;
  std::size_t buffer_bytes = 0;
  std::uint64_t interval = 0;
  Trigger trigger = kNanoseconds;
  int keeps_latest = 0;
};

struct Start : Parameters<Start> {
  static constexpr const char* kName = "cuptiPmSamplingStart";
  void* session = nullptr;
};

struct Stop : Parameters<Stop> {
  static constexpr const char* kName = "cuptiPmSamplingStop";
  void* session = nullptr;
};

struct DataSize : Parameters<DataSize> {
  static constexpr const char* kName = "cuptiPmSamplingGetCounterDataSize";
  void* session = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
  std::uint32_t most_samples = 0;
  std::size_t bytes = 0;
};

struct ClearData : Parameters<ClearData> {
  static constexpr const char* kName = "cuptiPmSamplingCounterDataImageInitialize";
  void* session = nullptr;
  std::size_t bytes = 0;
  std::uint8_t* data = nullptr;
};

struct Decode : Parameters<Decode> {
  static constexpr const char* kName = "cuptiPmSamplingDecodeData";
  static constexpr std::size_t kPadding = 3;  ///< After the last field, and no part of `size`.
  void* session = nullptr;
  std::uint8_t* data = nullptr;
  std::size_t bytes = 0;
  int stop_reason = 0;
  std::uint8_t overflowed = 0;
};

struct DataInfo : Parameters<DataInfo> {
  static constexpr const char* kName = "cuptiPmSamplingGetCounterDataInfo";
  const std::uint8_t* data = nullptr;
  std::size_t bytes = 0;
  std::size_t total = 0;
  std::size_t populated = 0;
  std::size_t completed = 0;
};

struct SampleInfo : Parameters<SampleInfo> {
  static constexpr const char* kName = "cuptiPmSamplingCounterDataGetSampleInfo";
  void* session = nullptr;
  const std::uint8_t* data = nullptr;
  std::size_t bytes = 0;
  std::size_t sample = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

}  // namespace dprof::collector::pm
