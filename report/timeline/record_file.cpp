#include "report/timeline/record_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "trace/errors.h"

namespace dprof::report {

RecordWriter::RecordWriter(std::filesystem::path path)
    : path_(std::move(path)), out_(path_, std::ios::binary) {}

void RecordWriter::write(std::span<const std::byte> bytes) {
  out_.write(reinterpret_cast<const char*>(bytes.data()),
             static_cast<std::streamsize>(bytes.size()));
}

void RecordWriter::close() {
  out_.close();
  if (!out_) {
    throw InputError(fmt::format("cannot write {}: {}; free some space, or set TMPDIR",
                                 path_.string(), std::strerror(errno)));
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

ScratchDirectory::ScratchDirectory(const std::filesystem::path& parent) {
  const char* named = std::getenv("TMPDIR");
  const std::filesystem::path temporary = named != nullptr && *named != '\0' ? named : "/tmp";
  const std::filesystem::path base = parent.empty() ? temporary : parent;
  std::string pattern = base / "dprof-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) {
    throw InputError(fmt::format("cannot make a scratch folder in {}: {}; set TMPDIR to another",
                                 base.string(), std::strerror(errno)));
  }
  path_ = pattern;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace dprof::report
