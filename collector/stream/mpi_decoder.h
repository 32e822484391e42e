// Turns the MPI interposer's records into calls, operations, completions and communicators.
#pragma once

#include <string>
#include <unordered_map>

#include "collector/stream/decoder.h"

namespace dprof::collector {

class MpiDecoder : public Decoder {
 public:
  void decode(const ring::Record& record, Batch& batch) override;
  void list_open(LocalTime now, Batch& batch) override;

 private:
  struct OpenCall {
    LocalTime start;
    std::string name;  ///< "" once it has returned.
  };

  std::unordered_map<ThreadId, OpenCall> open_calls_;
  std::int64_t ambiguous_receives_ = 0;
};

}  // namespace dprof::collector
