// Reads Nsight Systems' recordings: SQLite exports directly, and reports through `nsys export`.
#pragma once

#include <vector>

#include "trace/import/recording.h"

namespace dprof::import::nsys {

/// `database` is the file itself, or the export made from it. Empty, with nothing added to
/// `builder`, for a database of another kind. Throws InputError for an export with no event.
std::vector<Recording> read_export(const std::filesystem::path& database, const ImportedFile& file,
                                   RunBuilder& builder);

/// For a .nsys-rep. Throws InputError, with the command to run, if nsys is absent or fails.
std::vector<Recording> read_report(const ImportedFile& file, RunBuilder& builder);

}  // namespace dprof::import::nsys
