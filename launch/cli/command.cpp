#include "launch/cli/command.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "trace/errors.h"
#include "trace/units.h"

namespace dprof::launch {
namespace {

template <class Number>
bool parse_whole(const std::string& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::string Option::name() const {
  const std::string last = flags.substr(flags.rfind(',') + 1);
  return last.substr(last.find_first_not_of('-'));
}

std::string Arguments::text(const std::string& option) const {
  if (const auto values = given.find(option); values != given.end()) {
    return values->second.empty() ? "" : values->second.back();
  }
  const auto fallback = defaults.find(option);
  return fallback == defaults.end() ? "" : fallback->second;
}

std::vector<std::string> Arguments::all(const std::string& option) const {
  const auto values = given.find(option);
  return values == given.end() ? std::vector<std::string>() : values->second;
}

std::int64_t Arguments::integer(const std::string& option, std::int64_t lowest,
                                std::int64_t highest) const {
  std::int64_t value = 0;
  if (!parse_whole(text(option), value) || value < lowest || value > highest) {
    throw UsageError(fmt::format("--{}: '{}' is not a whole number from {} to {}", option,
                                 printable(text(option)), lowest, highest));
  }
  return value;
}

double Arguments::number(const std::string& option) const {
  double value = 0;
  if (!parse_whole(text(option), value) || !std::isfinite(value)) {
    throw UsageError(fmt::format("--{}: '{}' is not a number", option, printable(text(option))));
  }
  return value;
}

}  // namespace dprof::launch
