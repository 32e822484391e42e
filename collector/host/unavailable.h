// Why a kind of data cannot be collected on this host.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace dprof::collector {

class Unavailable : public std::runtime_error {
 public:
  explicit Unavailable(const std::string& reason, std::string remedy = "")
      : std::runtime_error(reason), remedy_(std::move(remedy)) {}

  const std::string& remedy() const { return remedy_; }
  /// For SourceStatus::reason.
  std::string with_remedy() const { return what() + (remedy_.empty() ? "" : "; " + remedy_); }

 private:
  std::string remedy_;
};

}  // namespace dprof::collector
