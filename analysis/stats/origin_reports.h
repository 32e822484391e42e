// GPU time by where it was launched from, and host time by line.
#pragma once

#include <functional>
#include <map>

#include "analysis/host/code_profile.h"
#include "analysis/stats/roofline_sum.h"
#include "analysis/stats/selection.h"
#include "analysis/stats/stats_table.h"
#include "trace/origin.h"

namespace dprof::analysis::stats {

struct OriginSum {
  std::int64_t ns = 0;
  std::int64_t backward_ns = 0;
  std::int64_t calls = 0;  ///< Of operators.
  std::int64_t launches = 0;
  RooflineSum roofline{};

  void merge(const OriginSum& other);
};

/// The group of a kernel, by its full name, or of a copy, whose name is "".
using OriginKey = std::function<Labels(std::string_view kernel, const Origin& origin)>;

/// Empty if nothing that was chosen has an origin.
std::map<Labels, OriginSum> sum_by_origin(const Selection& selection, const OriginKey& key);

/// The stacks of the chosen ranks, added up.
CodeProfile sum_stacks(const Selection& selection);

}  // namespace dprof::analysis::stats
