// The calls of the operators that the roofline has a model for, kept until a rank's iterations are
// known. A call is all that one run of an operator launched.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/model/rank_summary.h"
#include "analysis/reduce/gpu_log.h"
#include "trace/string_table.h"

namespace dprof::analysis {

class OperatorLog {
 public:
  /// Takes compute kernels, in any order.
  void add(const Kernel& kernel, const StringTable& strings);
  void add(const MemoryOp& operation, const StringTable& strings);
  /// Correlations count anew in the next process.
  void end_process();

  /// Gives a row that has its iterations and its hardware their products, and its operators.
  void measure(const DeviceLog& device, LocalInterval core, RowSummary& row) const;

 private:
  struct Launch {
    LocalInterval interval;
    Correlation correlation = 0;
    StreamId stream = 0;
    std::uint32_t operator_index = kNoIndex;
    std::uint32_t kernel = kNoIndex;  ///< Index into `kernels_`; none for a copy or a memset.
    bool continues_call = false;
  };

  struct OperatorCall {
    LocalInterval interval;
    Nanos ns = 0;  ///< Without the gaps between its launches.
    Nanos longest_ns = 0;
    std::uint32_t operator_index = 0;
    std::uint32_t kernel = kNoIndex;    ///< The longest.
    std::uint32_t previous = kNoIndex;  ///< The call just before it on its stream.
  };

  struct Operator {
    StringId key;
    std::string origin;
    bool uses_tf32 = false;
  };

  struct KnownOrigin {
    std::uint32_t operator_index = kNoIndex;  ///< None without a model.
    bool continues_call = false;
  };

  struct DeviceCalls {
    std::vector<Launch> launches;  ///< Of the current process.
    std::vector<OperatorCall> calls;
    LocalStretches kernels;  ///< When those with a model ran.
  };

  class Measurement;

  KnownOrigin known_origin(StringId origin, const StringTable& strings);

  std::unordered_map<StringId, KnownOrigin> origins_;
  std::unordered_map<StringId, std::uint32_t> operators_by_key_;
  std::vector<Operator> operators_;
  /// The first launch of each kernel for each operator.
  std::map<std::pair<std::uint32_t, StringId>, std::uint32_t> kernels_by_name_;
  std::vector<std::pair<Kernel, std::string>> kernels_;
  std::map<DeviceIndex, DeviceCalls> devices_;
};

}  // namespace dprof::analysis
