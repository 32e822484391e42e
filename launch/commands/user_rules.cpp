#include "launch/commands/user_rules.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "analysis/model/wording.h"
#include "launch/cli/inputs.h"
#include "launch/wrap/installation.h"
#include "report/tables/sqlite_export.h"
#include "trace/child_process.h"
#include "trace/errors.h"
#include "trace/import/scratch_folder.h"

namespace dprof::launch {
namespace {

namespace fs = std::filesystem;

/// The package comes from this tree. Its folder then leaves the path, as does the current one:
/// under /usr it also holds the system's pandas, which must not hide that of the user's
/// environment.
constexpr const char* kStartRules =
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; "
    "from dprof._rules import main; del sys.path[0]; main(*sys.argv[2:])";

void check_rule_file(const std::string& path, const Arguments& arguments) {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || access(path.c_str(), R_OK) != 0) {
    throw InputError(fmt::format("--rules {}: {}; give a Python file", path,
                                 error ? error.message() : "it is not a readable file"));
  }
  for (const char* option : {"output", "save"}) {
    if (arguments.has(option) && fs::equivalent(path, arguments.text(option), error)) {
      throw UsageError(fmt::format("--{} {} holds the rules; choose another name", option, path));
    }
  }
}

/// Returns how it ended, as the end of a sentence. What it prints goes to standard error.
std::string run_python(std::vector<std::string> words) {
  pid_t child = 0;
  try {
    child = start_child(std::move(words), {{STDOUT_FILENO, STDERR_FILENO}});
  } catch (const std::system_error& error) {
    return fmt::format("could not be started from the PATH ({})", error.what());
  }
  // Ctrl-C ends only the rules, so that a slow one costs neither the report nor the clean-up.
  const auto on_interrupt = std::signal(SIGINT, SIG_IGN);
  const int status = wait_for_child(child);
  std::signal(SIGINT, on_interrupt);
  return analysis::describe_ending(
      WIFSIGNALED(status) ? Ending{.code = WTERMSIG(status), .kind = EndKind::kSignalled}
                          : Ending{.code = WEXITSTATUS(status)});
}

/// Gathers what `python/dprof/_rules.py` writes.
class RuleResults {
 public:
  RuleResults(Run& run, analysis::Options& options)
      : run_(run), options_(options), ranks_(run.ranks()) {}

  void read(const fs::path& results, std::string source, const std::string& ending) {
    std::ifstream lines(results);
    for (std::string line; std::getline(lines, line);) {
      const auto result = nlohmann::json::parse(line, nullptr, false);
      if (!result.is_object()) {
        break;
      }
      if (result.contains("is_last")) {
        return;
      }
      source = result.value("source", source);
      if (result.contains("problem")) {
        warn(source, result.value("problem", ""));
      } else if (result.contains("finding")) {
        add_finding(source, result.at("finding"));
      }
    }
    warn(source, fmt::format("python3 {}, so no later rule of this file ran", ending));
  }

 private:
  void warn(const std::string& source, const std::string& problem) {
    run_.warnings.push_back(fmt::format("{}: {}", source, problem));
    fmt::print(stderr, "dprof: warning: {}\n", printable(run_.warnings.back()));
  }

  void add_finding(const std::string& source, const nlohmann::json& given) {
    const auto text = [&](const char* key) {
      return given.at(key).is_string() ? given.at(key).get<std::string>() : "";
    };
    analysis::Finding finding{.kind = text("kind"),
                              .message = text("message"),
                              .advice = text("advice"),
                              .evidence = given.at("evidence").get<std::vector<std::string>>()};
    for (const nlohmann::json& number : given.at("ranks")) {
      const auto rank =
          std::ranges::find_if(ranks_, [&](Rank each) { return number == each.value; });
      if (rank == ranks_.end()) {
        return warn(source, fmt::format("its finding names rank {}, but the run has {}",
                                        number.dump(), analysis::name_ranks(ranks_)));
      }
      finding.ranks.push_back(*rank);
    }
    options_.user_findings.push_back({std::move(finding), text("what_if"), source});
  }

  Run& run_;
  analysis::Options& options_;
  std::vector<Rank> ranks_;
};

}  // namespace

Option rules_option() {
  return {.flags = "--rules",
          .value_name = "FILE",
          .help =
              "Run this Python file's rule_NAME(run) functions with python3, and list their "
              "findings with dprof's own.",
          .repeatable = true};
}

void apply_user_rules(const Arguments& arguments, Run& run, analysis::Options& options) {
  const std::vector<std::string> files = arguments.all("rules");
  if (files.empty()) {
    return;
  }
  for (const std::string& file : files) {
    check_rule_file(file, arguments);
  }
  const import::ScratchFolder scratch;
  const fs::path database = scratch.path() / "run.sqlite";
  analysis::Options plain = options;
  plain.most_iteration_bytes = kMostIterationBytes;
  report::export_sqlite(run, plain, database);

  const fs::path packages = library_directory().parent_path() / "python3/dist-packages";
  RuleResults results(run, options);
  for (std::size_t number = 0; number < files.size(); ++number) {
    const fs::path output = scratch.path() / fmt::format("results-{}", number);
    const std::string ending =
        run_python({"python3", "-B", "-c", kStartRules, packages, database, output, files[number]});
    results.read(output, files[number], ending);
  }
}

}  // namespace dprof::launch
