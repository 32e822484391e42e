// Tells communication kernels from compute kernels: the known names, and the user's pattern.
#pragma once

#include <regex.h>

#include <string>
#include <unordered_map>

#include "analysis/model/recent.h"
#include "trace/string_table.h"

namespace dprof::analysis {

/// The pattern that this name alone matches.
std::string pattern_for(std::string_view kernel_name);

/// Remembers its answer for each name. Not thread-safe.
class KernelClassifier {
 public:
  /// `pattern` is a POSIX extended regular expression, or "". Throws UsageError if it is invalid.
  explicit KernelClassifier(const std::string& pattern);
  KernelClassifier(const KernelClassifier&) = delete;
  KernelClassifier& operator=(const KernelClassifier&) = delete;
  ~KernelClassifier();

  bool communicates(StringId name, const StringTable& strings) {
    std::optional<bool>& recent = recent_[name.value];
    return recent ? *recent : recent.emplace(classify(name, strings));
  }

 private:
  bool classify(StringId name, const StringTable& strings);

  bool has_pattern_;
  regex_t pattern_{};    // std::regex overflows the stack on the longest kernel names.
  Recent<bool> recent_;  ///< Quicker than `answers_`.
  std::unordered_map<StringId, bool> answers_;
};

}  // namespace dprof::analysis
