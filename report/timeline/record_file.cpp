#include "report/timeline/record_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "trace/errors.h"

namespace dprof::report {

namespace {

/// Beside the copies, with a line for each: its name and its bytes.
constexpr const char* kListOfCopies = "sizes";

std::filesystem::path scratch_directory() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/tmp";
}

[[noreturn]] void fail_to_write_scratch() {
  throw InputError(
      fmt::format("cannot write a scratch file in {}: {}; set TMPDIR to another folder",
                  scratch_directory().string(), std::strerror(errno)));
}

}  // namespace

void RecordWriter::write(std::span<const std::byte> bytes) {
  out_.write(reinterpret_cast<const char*>(bytes.data()),
             static_cast<std::streamsize>(bytes.size()));
}

void RecordWriter::close() {
  out_.close();
  if (!out_) {
    fail_to_write_scratch();
  }
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const off_t size = file < 0 ? -1 : ::lseek(file, 0, SEEK_END);
  void* data = size > 0 ? ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int error = errno;
  if (file >= 0) {
    ::close(file);
  }
  if (size < 0 || data == MAP_FAILED) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(error)));
  }
  if (data != nullptr) {
    data_ = std::shared_ptr<void>(data, [size](void* mapping) { ::munmap(mapping, size); });
    bytes_ = size;
  }
}

RecordFolder::RecordFolder(std::filesystem::path directory) : directory_(std::move(directory)) {
  std::ifstream list(directory_ / kListOfCopies);
  std::string name;
  for (std::uintmax_t bytes = 0; list >> name >> bytes;) {
    copied_bytes_[name] = bytes;
  }
}

std::filesystem::path RecordFolder::file(const std::string& name) const {
  if (!directory_.empty()) {
    std::filesystem::path copy = directory_ / name;
    const auto listed = copied_bytes_.find(name);
    std::error_code absent;
    if (listed == copied_bytes_.end() ||
        listed->second != std::filesystem::file_size(copy, absent)) {
      throw InputError(fmt::format("{} is absent or incomplete", copy.string()));
    }
    return copy;
  }
  std::shared_ptr<std::FILE>& file = scratch_[name];
  if (!file) {
    std::string pattern = scratch_directory() / "dprof-XXXXXX";
    const int descriptor = ::mkostemp(pattern.data(), O_CLOEXEC);
    std::FILE* made = descriptor < 0 ? nullptr : ::fdopen(descriptor, "r");
    if (made == nullptr) {
      fail_to_write_scratch();
    }
    ::unlink(pattern.c_str());
    file.reset(made, [](std::FILE* open) { std::fclose(open); });
  }
  return fmt::format("/proc/self/fd/{}", ::fileno(file.get()));
}

void RecordFolder::copy_to(const std::filesystem::path& directory) const {
  std::ofstream list(directory / kListOfCopies);
  for (const auto& [name, scratch] : scratch_) {
    std::filesystem::copy_file(file(name), directory / name);
    list << name << ' ' << std::filesystem::file_size(file(name)) << '\n';
  }
}

}  // namespace dprof::report
