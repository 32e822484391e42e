#include "trace/storage/manifest.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "trace/errors.h"
#include "trace/history_files.h"
#include "trace/run_directory.h"
#include "trace/storage/segment.h"

namespace dprof {
namespace {

constexpr const char* kManifestName = "manifest.json";

constexpr std::size_t kMaxManifestBytes = 64 << 10;
constexpr std::size_t kMaxSettingBytes = 4096;
constexpr std::size_t kMaxRunNameBytes = 255;

std::filesystem::path manifest_path(const std::filesystem::path& directory) {
  return directory / kManifestName;
}

/// Null if it is absent, damaged or somebody else's.
std::optional<nlohmann::json> parse_manifest(const std::filesystem::path& directory) {
  std::string text;
  storage::File(manifest_path(directory), O_RDONLY).read(0, kMaxManifestBytes, text);
  auto json = nlohmann::json::parse(text, nullptr, false);
  const bool is_ours = json.contains("format") && json["format"] == "dprof";
  return is_ours && json.contains("version") ? std::optional(std::move(json)) : std::nullopt;
}

/// Compares the value as it was written: converted to an int, 4294967297 and 1.5 would both be 1.
bool is_known_version(const nlohmann::json& version) {
  for (int known = 1; known <= kFormatVersion; ++known) {
    if (version == known) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Manifest> storage::find_manifest(const std::filesystem::path& directory) try {
  const std::optional<nlohmann::json> json = parse_manifest(directory);
  if (!json) {
    return std::nullopt;
  }
  // Another version may have other keys.
  if (!is_known_version(json->at("version"))) {
    return Manifest{.format_version = kUnknown};
  }
  return Manifest{json->at("version"),       json->at("name"),
                  json->at("job_id"),        json->value("launcher", ""),
                  json->value("worker", ""), json->value("settings", Settings{})};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void write_manifest(const std::filesystem::path& directory, const Manifest& manifest) {
  nlohmann::json json = {{"format", "dprof"},
                         {"version", manifest.format_version},
                         {"name", manifest.name.substr(0, kMaxRunNameBytes)},
                         {"job_id", manifest.job_id}};
  if (!manifest.launcher.empty()) {
    json["launcher"] = manifest.launcher;
    json["worker"] = manifest.worker;
  }
  for (const auto& [name, value] : manifest.settings) {
    if ((name == "iteration" || name == "hang-timeout") && value.size() <= kMaxSettingBytes) {
      json["settings"][name] = value;
    }
  }
  const std::string text =
      json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";

  std::error_code error;
  std::filesystem::create_directories(directory, error);
  error = error ? error : storage::replace_file(manifest_path(directory), text);
  if (error) {
    throw InputError(fmt::format("cannot write to {}: {}; choose another folder with -o",
                                 directory.string(), error.message()));
  }
}

bool holds_job(const std::filesystem::path& directory, const std::string& job_id) {
  try {
    return read_manifest(directory).job_id == job_id;
  } catch (const std::exception&) {
    return false;
  }
}

Manifest read_manifest(const std::filesystem::path& directory) {
  const auto manifest = storage::find_manifest(directory);
  if (!manifest) {
    throw InputError(manifest_path(directory).string() + " is missing or damaged");
  }
  if (manifest->format_version == kUnknown) {
    const nlohmann::json version =
        parse_manifest(directory).value_or(nlohmann::json::object())["version"];
    const bool is_later = version.is_number() && version > kFormatVersion;
    throw InputError(fmt::format("{} has format version {}, and this dprof reads up to {}; {}",
                                 directory.string(), version.dump(-1, ' ', true), kFormatVersion,
                                 is_later ? "use a newer dprof" : "its manifest.json is damaged"));
  }
  return *manifest;
}

bool is_run_file(const std::filesystem::path& file) {
  return file.filename() == kManifestName || file.extension() == storage::kSegmentExtension ||
         is_history_file(file);
}

void remove_run(const std::filesystem::path& directory) {
  std::error_code ignored;
  std::filesystem::remove(manifest_path(directory), ignored);
  for (const std::filesystem::path& file : list_history_files(directory)) {
    std::filesystem::remove(file, ignored);
    std::filesystem::remove(file.parent_path(), ignored);
  }
  for (const std::filesystem::path& segment : list_segments(directory)) {
    std::filesystem::remove(segment, ignored);
    if (segment != directory / segment.filename()) {
      std::filesystem::remove(segment.parent_path(), ignored);
    }
  }
}

bool is_run_directory(const std::filesystem::path& directory) {
  if (storage::find_manifest(directory)) {
    return true;
  }
  std::error_code error;
  std::filesystem::directory_iterator entry(directory, error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool ours = name.starts_with("events-") || name.starts_with("facts-");
    if (ours && name.ends_with(storage::kSegmentExtension)) {
      return true;
    }
  }
  return false;
}

}  // namespace dprof
