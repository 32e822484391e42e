// One element of "traceEvents", reduced to the fields that dprof uses. Texts are as written, still
// escaped, and point into the scanned text.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "trace/events.h"
#include "trace/import/json_scanner.h"

namespace dprof::import::kineto {

enum class Category : std::uint8_t {
  kUnknown,
  kIgnored,  ///< Known to be neither host nor GPU work.
  kOperator,
  kAnnotation,
  kPythonFunction,
  kCall,
  kKernel,
  kCopy,
  kMemset,
  kSync,
};

using Number = std::optional<std::int64_t>;

/// The "args" of a call or of GPU work.
struct GpuArguments {
  Number correlation;
  Number device;
  Number stream;
  Number bytes;
  Number graph_node;
  Number awaited_stream;
  Number awaited_record;  ///< The correlation of the cudaEventRecord.
  std::uint32_t registers = 0;
  std::uint32_t shared_bytes = 0;
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
};

struct Event {
  char phase = 0;
  Category category = Category::kUnknown;
  std::string_view category_name;
  std::string_view name;
  std::string_view pid;
  std::string_view tid;
  Number start_ns;
  Number duration_ns;
  std::string_view args;  ///< The whole object.
  GpuArguments gpu;
};

/// Reads one event, with its keys in any order. The scanner says whether that worked.
void read_event(JsonScanner& scanner, Event& event);

/// Where the next event starts in `text`, judging by the `}, {"key":` before it; else npos.
std::size_t find_next_event(std::string_view padded);

}  // namespace dprof::import::kineto
