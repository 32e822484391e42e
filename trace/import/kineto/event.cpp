#include "trace/import/kineto/event.h"

#include <algorithm>

namespace dprof::import::kineto {
namespace {

Category category_named(std::string_view name) {
  using enum Category;
  // The commonest come first. Those with capitals are from 2021.
  static constexpr std::pair<std::string_view, Category> kCategories[] = {
      {"cpu_op", kOperator},
      {"cuda_runtime", kCall},
      {"kernel", kKernel},
      {"python_function", kPythonFunction},
      {"cuda_driver", kCall},
      {"user_annotation", kAnnotation},
      {"gpu_memcpy", kCopy},
      {"gpu_memset", kMemset},
      {"cuda_sync", kSync},
      {"Operator", kOperator},
      {"Runtime", kCall},
      {"Kernel", kKernel},
      {"Memcpy", kCopy},
      {"Memset", kMemset},
      {"gpu_user_annotation", kIgnored},
      {"cuda_event", kIgnored},
      {"cuda_profiler_range", kIgnored},
      {"external_correlation", kIgnored},
      {"overhead", kIgnored},
      {"Trace", kIgnored},
  };
  for (const auto& [spelling, category] : kCategories) {
    if (spelling == name) {
      return category;
    }
  }
  return kUnknown;
}

bool has_gpu_arguments(Category category) {
  return category >= Category::kCall;
}

/// Lets the compiler compare a key as one or two integers.
template <std::size_t Size>
bool is_key(std::string_view key, const char (&literal)[Size]) {
  return key.size() == Size - 1 && std::memcmp(key.data(), literal, Size - 1) == 0;
}

std::uint32_t read_count(JsonScanner& scanner) {
  return std::clamp<std::int64_t>(scanner.number().value_or(0), 0, UINT32_MAX);
}

/// Three numbers, in an array or in a string that spells one.
std::array<std::uint32_t, 3> read_shape(JsonScanner& scanner) {
  std::array<std::uint32_t, 3> shape{};
  std::size_t axis = 0;
  for (const char letter : scanner.string()) {
    if (letter == ',') {
      axis += 1;
    } else if (letter >= '0' && letter <= '9' && axis < shape.size()) {
      shape[axis] = shape[axis] * 10 + (letter - '0');
    }
  }
  return shape;
}

void read_gpu_arguments(JsonScanner& scanner, GpuArguments& gpu) {
  scanner.object([&](std::string_view key) {
    if (is_key(key, "correlation")) {
      scanner.number(gpu.correlation);
    } else if (is_key(key, "External id") || is_key(key, "cbid")) {
      scanner.number();
    } else if (is_key(key, "device")) {
      scanner.number(gpu.device);
    } else if (is_key(key, "stream")) {
      scanner.number(gpu.stream);
    } else if (is_key(key, "registers per thread")) {
      gpu.registers = read_count(scanner);
    } else if (is_key(key, "shared memory")) {
      gpu.shared_bytes = read_count(scanner);
    } else if (is_key(key, "grid")) {
      gpu.grid = read_shape(scanner);
    } else if (is_key(key, "block")) {
      gpu.block = read_shape(scanner);
    } else if (is_key(key, "bytes")) {
      scanner.number(gpu.bytes);
    } else if (is_key(key, "graph node id")) {
      scanner.number(gpu.graph_node);
    } else if (is_key(key, "wait_on_stream")) {
      scanner.number(gpu.awaited_stream);
    } else if (is_key(key, "wait_on_cuda_event_record_corr_id")) {
      scanner.number(gpu.awaited_record);
    } else {
      scanner.skip();
    }
  });
}

void read_args(JsonScanner& scanner, Event& event) {
  if (scanner.peek() != '{') {
    scanner.skip();
    return;
  }
  const char* const start = scanner.position();
  if (has_gpu_arguments(event.category) || event.category_name.empty()) {
    read_gpu_arguments(scanner, event.gpu);
  } else if (!(scanner.take('{') && scanner.skip_flat_members() && scanner.take('}'))) {
    scanner.seek(start);
    scanner.skip();
  }
  event.args = {start, scanner.position()};
}

}  // namespace

void read_event(JsonScanner& scanner, Event& event) {
  scanner.object([&](std::string_view key) {
    if (is_key(key, "ph")) {
      const std::string_view phase = scanner.string();
      event.phase = phase.size() == 1 ? phase[0] : '?';
      // Flow arrows are a third of a trace, and only repeat the correlations.
      if (event.phase == 's' || event.phase == 'f') {
        scanner.skip_flat_members();
      }
    } else if (is_key(key, "cat")) {
      event.category_name = scanner.string();
      event.category = category_named(event.category_name);
    } else if (is_key(key, "name")) {
      event.name = scanner.string();
    } else if (is_key(key, "pid")) {
      event.pid = scanner.string();
    } else if (is_key(key, "tid")) {
      event.tid = scanner.string();
    } else if (is_key(key, "ts")) {
      scanner.number(event.start_ns, 3);
    } else if (is_key(key, "dur")) {
      scanner.number(event.duration_ns, 3);
    } else if (is_key(key, "args")) {
      read_args(scanner, event);
    } else {
      scanner.skip();
    }
  });
}

std::size_t find_next_event(std::string_view padded) {
  static constexpr std::string_view kKeys[] = {"ph",  "cat",  "name", "pid", "tid", "ts",
                                               "dur", "args", "id",   "bp",  "s"};
  for (std::size_t brace = padded.find('{', 1); brace != std::string_view::npos;
       brace = padded.find('{', brace + 1)) {
    const std::size_t before = padded.find_last_not_of(" \t\r\n", brace - 1);
    const bool starts_line = padded.substr(before + 1, brace - before).find('\n') != padded.npos;
    const bool follows_event =
        before != std::string_view::npos && before > 0 && padded[before] == ',' &&
        padded.substr(0, padded.find_last_not_of(" \t\r\n", before - 1) + 1).ends_with('}');
    if (!follows_event && !(starts_line && before != padded.npos && padded[before] != ':')) {
      continue;
    }
    JsonScanner scanner(padded.substr(brace + 1));
    const std::string_view key = scanner.key();
    if (!scanner.failed() &&
        std::find(std::begin(kKeys), std::end(kKeys), key) != std::end(kKeys)) {
      return brace;
    }
  }
  return std::string_view::npos;
}

}  // namespace dprof::import::kineto
