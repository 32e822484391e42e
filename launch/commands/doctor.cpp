#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "launch/cli/command.h"
#include "launch/doctor/checks.h"
#include "report/text/style.h"
#include "report/text/wrap.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

struct CheckGroup {
  std::string title;
  std::vector<Check> checks;
  bool is_required = false;
};

void print_checks(const std::vector<CheckGroup>& groups) {
  const report::Style style = report::Style::of_descriptor(STDOUT_FILENO);
  for (const CheckGroup& group : groups) {
    fmt::print("{}{}\n", &group == groups.data() ? "" : "\n",
               style.paint(report::Colour::kBold, group.title));
    for (const Check& check : group.checks) {
      const report::Colour gap = group.is_required ? report::Colour::kRed : report::Colour::kYellow;
      const std::string verdict =
          check.available ? style.paint(report::Colour::kGreen, "yes") : style.paint(gap, "no ");
      const std::string remedy = check.remedy.empty() ? "" : "\nFix: " + printable(check.remedy);
      fmt::print("{}", report::wrap(printable(check.detail) + remedy, style.columns,
                                    fmt::format("  {}  {:<15}", verdict, check.source)));
    }
  }
}

void print_checks_as_json(const std::vector<CheckGroup>& groups) {
  auto list = nlohmann::ordered_json::array();
  for (const CheckGroup& group : groups) {
    for (const Check& check : group.checks) {
      list.push_back({{"name", check.source},
                      {"available", check.available},
                      {"required", group.is_required},
                      {"detail", valid_utf8(check.detail)},
                      {"remedy", valid_utf8(check.remedy)}});
    }
  }
  fmt::print("{}\n", nlohmann::ordered_json{{"checks", list}}.dump(2));
}

CheckGroup check_network(const Arguments& arguments) {
  if (!arguments.has("aggregator")) {
    return {"Several hosts", {check_own_addresses()}};
  }
  CheckGroup group{"Several hosts", {}, true};
  for (const transport::Address& address :
       transport::parse_addresses(arguments.text("aggregator"), "--aggregator")) {
    group.checks.push_back(check_aggregator(address, arguments.text("key-file")));
  }
  return group;
}

int run_doctor(const Arguments& arguments) {
  const std::vector<CheckGroup> groups{
      {"Recording", check_essentials(arguments.text("output")), true},
      {"Tracing", check_libraries()},
      {"Counters and CPU", collector::check_host_sources()},
      check_network(arguments)};
  if (arguments.text("format") == "json") {
    print_checks_as_json(groups);
  } else {
    print_checks(groups);
  }
  const bool can_record = std::ranges::all_of(groups, [](const CheckGroup& group) {
    return !group.is_required || std::ranges::all_of(group.checks, &Check::available);
  });
  return can_record ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Say what this machine lets dprof record, and how to fix what is missing",
      .description =
          "Tries the driver, CUPTI, NCCL, MPI, the hardware counters and CPU sampling as a job "
          "would. Run it where the job runs. The exit status is 1 only if no job could be "
          "recorded, or if the given aggregator cannot be reached.",
      .options = {{"-o,--output",
                   "DIR",
                   "The run directory that dprof-wrap would be given.",
                   {},
                   "run.dprof"},
                  {"--aggregator", "HOST:PORT", "Also try to reach this 'dprof serve'."},
                  {"--key-file", "FILE",
                   "Its key, if not in $DPROF_KEY, $DPROF_KEY_FILE or ~/.config/dprof/key."},
                  {"--format", "FORMAT", "What to print.", {"text", "json"}, "text"}},
      .examples = {{"srun -n 1 dprof doctor", "Check a compute node."},
                   {"dprof doctor --aggregator head:7411", "Also check the way to an aggregator."}},
      .run = run_doctor};
}

}  // namespace dprof::launch
