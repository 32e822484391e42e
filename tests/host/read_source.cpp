// read_source NAME [TREE]: opens one counter source and reads it once for each line of input. Each
// answer is one line of JSON with everything that is known so far.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "collector/host/counter_source.h"
#include "trace/names.h"

namespace {

using dprof::Batch;
namespace collector = dprof::collector;

std::string port_as_json(const Batch& rows, const dprof::Port& port) {
  std::string text = fmt::format(
      R"("{}": {{"kind": "{}", "measured_at": "{}", "remote": "{}", "gpu": "{}", "line": {})",
      rows.strings[port.name], to_string(port.kind), rows.strings[port.measured_at],
      rows.strings[port.remote], rows.strings[port.gpu_uuid], port.line_bytes_per_s);
  // Of equal keys, a JSON reader keeps the last.
  for (const dprof::CounterSample& sample : rows.counters) {
    if (sample.port == port.name) {
      text += fmt::format(R"(, "{}": {})", rows.strings[sample.metric], sample.value);
    }
  }
  return text + "}";
}

void print_rows(const Batch& rows) {
  std::string text = R"({"quality": [)";
  for (const dprof::QualityCount& count : rows.quality) {
    text += fmt::format(R"({}"{}")", text.back() == '[' ? "" : ", ", rows.strings[count.counter]);
  }
  text += "]";
  for (const dprof::Port& port : rows.ports) {
    text += ", " + port_as_json(rows, port);
  }
  std::cout << text << "}" << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
  const auto kinds = collector::counter_source_kinds();
  const auto kind = std::ranges::find(kinds, argv[1], &collector::CounterSourceKind::name);
  std::unique_ptr<collector::CounterSource> source;
  std::string refusal;
  try {
    source = argc > 2 ? collector::open_infiniband_tree(argv[2]) : kind->open({});
  } catch (const collector::Unavailable& absence) {
    refusal = absence.with_remedy();
  }
  collector::CounterLog log;
  dprof::LocalTime time;
  for (std::string line; std::getline(std::cin, line); time = time + dprof::kSecond) {
    if (source) {
      source->read(log, true);
      log.commit(time, true);
      print_rows(log.rows());
    } else {
      std::cout << fmt::format(R"({{"unavailable": "{}"}})", refusal) << std::endl;
    }
  }
}
