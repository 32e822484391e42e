// Files of fixed-size records, written once and then read through a mapping, so that an index of
// any size costs no memory and no time to open. They are caches: only this build reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <span>
#include <type_traits>

namespace dprof::report {

class RecordWriter {
 public:
  explicit RecordWriter(const std::filesystem::path& path) : out_(path, std::ios::binary) {}

  template <class Record>
  void append(std::span<const Record> records) {
    static_assert(std::is_trivially_copyable_v<Record>);
    write(std::as_bytes(records));
  }

  template <class Record>
  void append(const Record& record) {
    append(std::span<const Record>(&record, 1));
  }

  /// Throws InputError if any write failed.
  void close();

 private:
  void write(std::span<const std::byte> bytes);

  std::ofstream out_;
};

template <class Records>
void write_records(const std::filesystem::path& path, const Records& records) {
  RecordWriter writer(path);
  writer.append(std::span<const typename Records::value_type>(records));
  writer.close();
}

/// Stays readable after the file is removed.
class MappedFile {
 public:
  /// Throws InputError.
  explicit MappedFile(const std::filesystem::path& path);

  template <class Record>
  std::span<const Record> as() const {
    return {static_cast<const Record*>(data_.get()), bytes_ / sizeof(Record)};
  }

 private:
  std::shared_ptr<void> data_;
  std::size_t bytes_ = 0;
};

/// Where a set of such files is kept. Not thread-safe.
class RecordFolder {
 public:
  /// Scratch files in TMPDIR that have no names, so none is left behind however the process ends.
  RecordFolder() = default;
  /// For reading what `copy_to` has written.
  explicit RecordFolder(std::filesystem::path directory);

  /// A path by which to write or read the file. Throws InputError, also if a copy is absent or has
  /// lost its end, as a crash of the machine can leave it.
  std::filesystem::path file(const std::string& name) const;
  /// Copies the scratch files into a directory. Throws std::filesystem::filesystem_error.
  void copy_to(const std::filesystem::path& directory) const;

 private:
  std::filesystem::path directory_;
  std::map<std::string, std::uintmax_t> copied_bytes_;  ///< By name, as `copy_to` listed them.
  mutable std::map<std::string, std::shared_ptr<std::FILE>> scratch_;
};

}  // namespace dprof::report
