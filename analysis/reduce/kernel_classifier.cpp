#include "analysis/reduce/kernel_classifier.h"

#include <fmt/format.h>

#include <array>

#include "trace/communication_kernels.h"
#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::analysis {

std::string pattern_for(std::string_view kernel_name) {
  constexpr std::string_view kSpecial = R"(.[\()*+?{|^$)";
  std::string pattern = "^";
  for (const char letter : kernel_name) {
    pattern += kSpecial.find(letter) != std::string_view::npos ? "\\" : "";
    pattern += letter;
  }
  return pattern + "$";
}

KernelClassifier::KernelClassifier(const std::string& pattern) : has_pattern_(!pattern.empty()) {
  if (!has_pattern_) {
    return;
  }
  if (const int error = regcomp(&pattern_, pattern.c_str(), REG_EXTENDED | REG_NOSUB)) {
    std::array<char, 128> reason{};
    regerror(error, &pattern_, reason.data(), reason.size());
    throw UsageError(fmt::format(
        "the pattern for communication kernels, '{}', is no extended regular expression: {}",
        printable(pattern), reason.data()));
  }
}

KernelClassifier::~KernelClassifier() {
  if (has_pattern_) {
    regfree(&pattern_);
  }
}

bool KernelClassifier::classify(StringId name, const StringTable& strings) {
  const auto [answer, is_new] = answers_.try_emplace(name);
  if (is_new) {
    const std::string& text = strings[name];
    answer->second = is_communication_kernel(text) ||
                     (has_pattern_ && regexec(&pattern_, text.c_str(), 0, nullptr, 0) == 0);
  }
  return answer->second;
}

}  // namespace dprof::analysis
