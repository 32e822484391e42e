// The little of SQLite's C interface that importing and exporting need.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace dprof::sqlite {

/// Every failure throws InputError, naming the file and SQLite's reason.
class Database {
 public:
  enum class Mode : std::uint8_t { kRead, kCreate };

  /// Reading takes no lock and leaves no file behind, so it works in a read-only folder.
  Database(const std::filesystem::path& path, Mode mode);

  void execute(const std::string& sql);

 private:
  friend class Statement;
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

/// Columns and parameters both count from 0.
class Statement {
 public:
  Statement(const Database& database, const std::string& sql);

  /// Moves to the next row. False after the last, when it may be bound and run again.
  bool step();

  std::optional<std::int64_t> optional_integer(int column) const;
  std::int64_t integer(int column) const { return optional_integer(column).value_or(0); }
  /// A text or a blob, valid until the next step.
  std::string_view bytes(int column) const;

  void bind_null(int parameter);
  void bind_integer(int parameter, std::int64_t value);
  void bind_real(int parameter, double value);
  void bind_text(int parameter, std::string_view value);

 private:
  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

}  // namespace dprof::sqlite
