// A .nsys-rep has no published format, so nsys itself converts it, into a temporary file.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <system_error>

#include "trace/child_process.h"
#include "trace/errors.h"
#include "trace/import/nsys/nsys.h"
#include "trace/import/scratch_folder.h"

namespace dprof::import::nsys {
namespace {

/// Blobs hold the sizes, peers and communicators of NCCL's own ranges, and JSON those of the ranges
/// of `-t nccl`. Older releases refuse the second option, or both.
constexpr std::array kPayloadOptions{"--include-blobs", "--include-json"};

std::vector<std::string> export_command(const std::filesystem::path& report,
                                        const std::filesystem::path& output,
                                        std::size_t options = kPayloadOptions.size()) {
  std::vector<std::string> words{"nsys", "export", "--type", "sqlite"};
  for (const char* option : std::span(kPayloadOptions).first(options)) {
    words.insert(words.end(), {option, "true"});
  }
  words.insert(words.end(), {"--output", output, report});
  return words;
}

std::string as_shell_line(std::vector<std::string> words) {
  std::ranges::transform(words, words.begin(), shell_word);
  return fmt::to_string(fmt::join(words, " "));
}

/// Null if the program is not on the PATH.
std::optional<bool> succeeds_quietly(std::vector<std::string> words) {
  const Redirections silence{
      {STDIN_FILENO, kNowhere}, {STDOUT_FILENO, kNowhere}, {STDERR_FILENO, kNowhere}};
  try {
    return wait_for_child(start_child(std::move(words), silence)) == 0;
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<Recording> read_report(const ImportedFile& file, RunBuilder& builder) {
  const ScratchFolder scratch;
  const std::filesystem::path database = scratch.path() / "export.sqlite";
  std::optional<bool> converted = false;
  for (std::size_t options = kPayloadOptions.size() + 1; converted == false && options-- > 0;) {
    converted =
        succeeds_quietly(export_command(std::filesystem::absolute(file.path), database, options));
  }
  if (converted == true) {
    return read_export(database, file, builder);
  }
  const auto beside = std::filesystem::path(file.path).replace_extension(".sqlite");
  throw InputError(fmt::format(
      "{}: {}; convert it with an nsys as new as the one that recorded it, and pass the result: {}",
      file.path.string(),
      converted ? "the nsys on the PATH could not export it"
                : "only nsys can read it, and none is on the PATH",
      as_shell_line(export_command(file.path, beside))));
}

}  // namespace dprof::import::nsys
