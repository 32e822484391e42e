// Files of fixed-size records, written once and then read through a mapping, so that an index of
// any size costs no memory and no time to open. They are caches: only this build reads them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <type_traits>

namespace dprof::report {

class RecordWriter {
 public:
  explicit RecordWriter(std::filesystem::path path);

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

  std::filesystem::path path_;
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

/// A new directory that only its owner can read, removed with its files unless it was renamed.
class ScratchDirectory {
 public:
  /// Below the system's temporary directory by default. Throws InputError.
  explicit ScratchDirectory(const std::filesystem::path& parent = {});
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace dprof::report
