// How a wrapper tells an aggregator which job it belongs to, and what it may be told in return.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "trace/events.h"

namespace dprof::transport {

/// Digests a text that all wrappers of one launch share, and other launches are unlikely to. The
/// text cannot be recovered from the id, so it may hold a launcher's secrets.
std::string make_job_id(std::string_view launch);

/// A job's name made safe as a file name: letters, digits and "_.-", not starting with "." or "-".
std::string safe_file_name(std::string_view name);

struct Job {
  std::string id;    ///< From `make_job_id`. It is also the manifest's `job_id`.
  std::string name;  ///< `dprof serve` names the run directory after it.
  /// How many wrappers the launcher started. A wrapper around torchrun counts once.
  std::int32_t wrappers = kUnknown;
  /// Options for the job's observer, such as "max-size". Those of the first wrapper hold.
  std::map<std::string, std::string> settings{};
};

enum class CaptureCommand : std::uint8_t {
  kStart,
  kStop,
  kDetail,  ///< In sample mode, open one window of full detail now.
};

}  // namespace dprof::transport
