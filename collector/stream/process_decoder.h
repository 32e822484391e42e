// Decodes what any injected code may say: finished ranges, sources, counts and names.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "collector/stream/decoder.h"

namespace dprof::collector {

class ProcessDecoder : public Decoder {
 public:
  void decode(const ring::Record& record, Batch& batch) override;
  void settle(LocalTime cut, Batch& batch) override;

  /// A thread has the given name in the kernel. One that it got through NVTX is kept instead.
  void see(ThreadId thread, std::string_view name, Batch& batch);

  /// NAME=value texts that each end in a zero byte.
  void set_variables(std::string_view variables);
  std::optional<std::string> variable(std::string_view name) const;

 private:
  struct Name {
    std::string text;
    bool chosen = false;
  };

  std::string variables_;
  std::unordered_map<ThreadId, Name> names_;
  /// Summed for a second by the record's tail, since facts are never evicted.
  std::unordered_map<std::string, std::int64_t> counts_;
  LocalTime next_counts_ = LocalTime::min();
};

}  // namespace dprof::collector
