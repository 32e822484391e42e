// Gives an integer label to each name that a rank's nodes carry. Ranges that findings never name,
// such as a library's own, get none.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/model/recent.h"
#include "analysis/reduce/rank_graph.h"

namespace dprof::analysis {

/// What PyTorch's autograd operators are called together.
constexpr std::string_view kBackward = "backward";

/// What a host waits for when CUDA has no room for another launch.
constexpr std::string_view kFullQueue = "full launch queue";

class LabelTable {
 public:
  explicit LabelTable(std::vector<Label>& labels) : labels_(labels) {}

  std::uint32_t named(std::string_view name, std::uint32_t parent = 0);
  /// Its index in `shapes`, to which a new one is added.
  std::uint32_t shape(const Kernel& kernel, const StringTable& strings,
                      std::vector<KernelShape>& shapes);
  std::uint32_t call(StringId name, const StringTable& strings);
  std::uint32_t copy(MemoryOpKind kind);
  std::uint32_t function(Function function);
  /// 0 for a library's own ranges and for operators, except that autograd's are `kBackward`.
  std::uint32_t range(const Range& range, const StringTable& strings);
  /// The range `label` within the range `parent`.
  std::uint32_t within(std::uint32_t parent, std::uint32_t label);

  /// Whether any range so far was one of XLA's executions.
  bool has_seen_xla() const { return has_seen_xla_; }

 private:
  using Known = std::unordered_map<StringId, std::uint32_t>;

  std::vector<Label>& labels_;
  std::map<std::pair<std::uint32_t, std::string>, std::uint32_t> by_name_;
  std::unordered_map<std::uint64_t, std::uint32_t> nested_;
  Known kernels_;
  std::unordered_map<std::uint64_t, std::uint32_t> shapes_;
  Recent<std::uint32_t> recent_shapes_;                   ///< Quicker than `shapes_`.
  std::unordered_map<StringId, StringId> operator_keys_;  ///< By origin.
  Known calls_;
  Recent<std::uint32_t> ranges_;
  Known stems_;
  Recent<bool> stems_seen_once_;
  std::uint32_t one_off_ranges_ = 0;
  bool has_seen_xla_ = false;
  std::unordered_map<MemoryOpKind, std::uint32_t> copies_;
  std::unordered_map<Function, std::uint32_t> functions_;
};

}  // namespace dprof::analysis
