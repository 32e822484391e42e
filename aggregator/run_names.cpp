#include "aggregator/run_names.h"

#include <fmt/format.h>

#include "trace/errors.h"
#include "trace/run_directory.h"

namespace dprof::aggregator {
namespace {

constexpr std::string_view kRunSuffix = ".dprof";

}  // namespace

std::filesystem::path run_directory_for(const transport::Hello& hello,
                                        const std::filesystem::path& output) {
  if (hello.resume.ends_with(kRunSuffix) && hello.resume.find('/') == std::string::npos &&
      holds_job(output / hello.resume, hello.job.id)) {
    return output / hello.resume;
  }
  std::string_view name = hello.job.name;
  if (name.ends_with(kRunSuffix)) {
    name.remove_suffix(kRunSuffix.size());
  }
  const std::string stem = transport::safe_file_name(name);
  for (int number = 1;; ++number) {
    auto directory = output / (number == 1 ? fmt::format("{}{}", stem, kRunSuffix)
                                           : fmt::format("{}-{}{}", stem, number, kRunSuffix));
    std::error_code error;
    if (std::filesystem::create_directory(directory, error)) {
      try {
        write_manifest(directory, {.name = stem, .job_id = hello.job.id});
      } catch (const InputError&) {
        std::filesystem::remove(directory, error);  // Or every retry would leave another.
        throw;
      }
      return directory;
    }
    if (error && error != std::errc::file_exists) {
      throw InputError(fmt::format("cannot create {}: {}", directory.string(), error.message()));
    }
  }
}

}  // namespace dprof::aggregator
