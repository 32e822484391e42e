#include "trace/import/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include "trace/errors.h"

namespace dprof::sqlite {
namespace {

std::string file_uri(const std::filesystem::path& path) {
  std::string uri = "file://";
  for (const char letter : std::filesystem::absolute(path).string()) {
    const bool is_special = letter == '%' || letter == '?' || letter == '#';
    uri += is_special ? fmt::format("%{:02X}", letter) : std::string(1, letter);
  }
  return uri;
}

}  // namespace

Database::Database(const std::filesystem::path& path, Mode mode)
    : path_(path), connection_(nullptr, sqlite3_close) {
  const bool reads = mode == Mode::kRead;
  const std::string uri = file_uri(path) + (reads ? "?immutable=1" : "");
  const int access = reads ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(uri.c_str(), &connection,
                                     access | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (status != SQLITE_OK) {
    fail();
  }
  // Despite its name, the second setting is what lets a file that was cut short be read.
  execute(reads ? "PRAGMA trusted_schema = OFF; PRAGMA writable_schema = ON"
                : "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
}

void Database::execute(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    fail();
  }
}

void Database::fail() const {
  throw InputError(fmt::format("{}: {}", path_.string(), sqlite3_errmsg(connection_.get())));
}

Statement::Statement(const Database& database, const std::string& sql)
    : database_(database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database.connection_.get(), sql.c_str(), -1, &statement, nullptr) !=
      SQLITE_OK) {
    database.fail();
  }
  statement_.reset(statement);
}

bool Statement::step() {
  if (sqlite3_step(statement_.get()) == SQLITE_ROW) {
    return true;
  }
  if (sqlite3_reset(statement_.get()) != SQLITE_OK) {
    database_.fail();
  }
  return false;
}

std::optional<std::int64_t> Statement::optional_integer(int column) const {
  if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) {
    return std::nullopt;
  }
  return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::bind_null(int parameter) {
  sqlite3_bind_null(statement_.get(), parameter + 1);
}

void Statement::bind_integer(int parameter, std::int64_t value) {
  sqlite3_bind_int64(statement_.get(), parameter + 1, value);
}

void Statement::bind_real(int parameter, double value) {
  sqlite3_bind_double(statement_.get(), parameter + 1, value);
}

void Statement::bind_text(int parameter, std::string_view value) {
  sqlite3_bind_text64(statement_.get(), parameter + 1, value.empty() ? "" : value.data(),
                      value.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

}  // namespace dprof::sqlite
