// Takes the memory readings as their windows pass, and keeps each device's peaks and errors.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/memory/growth.h"
#include "analysis/model/job.h"

namespace dprof::analysis {

class MemoryLog {
 public:
  void add(const Job& job);
  /// Every iteration in order, also those whose events were evicted.
  void add(const Iteration& iteration);
  /// `rows` are all of the result's.
  GpuMemory finish(const std::vector<Row>& rows) const;

 private:
  struct PhasePeak {
    std::int64_t bytes = kUnknown;
    MemoryPlace place;
    std::int64_t placed_bytes = kUnknown;  ///< The highest whose module or operator is known.
    MemoryPlace placed;
  };

  struct DeviceState {
    DeviceMemory summary;
    std::map<std::string, PhasePeak> phases;
    std::int64_t highest_read_bytes = 0;
    std::string highest_phase;  ///< In which that was reached.
    std::optional<Ending> ending;
    std::int64_t allocated_bytes = 0;  ///< In its latest reading.
    std::optional<int> iteration;      ///< Likewise.
    std::optional<std::int64_t> carried_bytes;
    std::vector<MemoryError> caught;
    std::optional<MemoryError> last_error;  ///< Until the device is seen to work on.
    int rises_since_error = 0;

    void add_peak(const MemoryReading& reading, MemoryPlace place);
    void add_error(MemoryError error);
    void note_caught();
    MemoryPlace place_of_peak() const;
  };

  void add_reading(const Job& job, RankIndex index, const MemoryReading& reading);

  std::map<std::pair<Rank, DeviceIndex>, DeviceState> devices_;
  std::map<RowIndex, MemoryCourse> courses_;
};

}  // namespace dprof::analysis
