// How the output options of a command decide what it writes.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/command.h"
#include "report/text/style.h"

namespace dprof::launch {

/// --format if it was given; else the output file's extension, if that is one of `extensions`; else
/// the option's default.
std::string output_format(const Arguments& arguments, const std::vector<std::string>& extensions);

/// For text that `write_output` sends to `path`.
report::Style output_style(const std::string& path);

}  // namespace dprof::launch
