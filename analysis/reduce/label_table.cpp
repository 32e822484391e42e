#include "analysis/reduce/label_table.h"

#include <bit>
#include <utility>

#include "analysis/iterations/marker.h"
#include "analysis/roofline/work.h"
#include "trace/names.h"

namespace dprof::analysis {
namespace {

const StringId kNcclDomain = string_id("NCCL");
/// CUB and Thrust put a range around each of their algorithms.
const StringId kCcclDomain = string_id("CCCL");

template <class Map, class Make>
typename Map::mapped_type remembered(Map& known, typename Map::key_type key, Make make) {
  const auto found = known.find(key);
  return found != known.end() ? found->second : known.emplace(key, make()).first->second;
}

}  // namespace

std::uint32_t LabelTable::named(std::string_view name, std::uint32_t parent) {
  const auto [place, added] = by_name_.try_emplace({parent, std::string(name)}, labels_.size());
  if (added) {
    labels_.push_back({parent, place->first.second});
  }
  return place->second;
}

std::uint32_t LabelTable::shape(const Kernel& kernel, const StringTable& strings,
                                std::vector<KernelShape>& shapes) {
  const auto mixed = [](std::uint64_t hash, std::uint64_t high, std::uint64_t low) {
    return std::rotl((hash + (high << 32 | low)) * 0x9e3779b97f4a7c15, 32);
  };
  const std::uint64_t of_plane = mixed(kernel.name.value, kernel.grid_y, kernel.grid_x);
  const std::uint64_t hash = mixed(of_plane, kernel.grid_z, kernel.block_x) + kernel.device;
  std::optional<std::uint32_t>& recent = recent_shapes_[hash + kernel.origin.value];
  if (recent) {
    return *recent;
  }
  const StringId key = remembered(operator_keys_, kernel.origin, [&] {
    return roofline::operator_key(Origin::read(strings[kernel.origin]));
  });
  const auto add = [&] {
    const std::string& name = strings[kernel.name];
    const std::uint32_t label =
        remembered(kernels_, kernel.name, [&] { return named(short_kernel_name(name)); });
    shapes.push_back({kernel, label, named(name), key});
    return static_cast<std::uint32_t>(shapes.size() - 1);
  };
  return recent.emplace(remembered(shapes_, hash + key.value, add));
}

std::uint32_t LabelTable::call(StringId name, const StringTable& strings) {
  return remembered(calls_, name, [&] { return named(strings[name]); });
}

std::uint32_t LabelTable::copy(MemoryOpKind kind) {
  return remembered(copies_, kind, [&] { return named(to_string(kind)); });
}

std::uint32_t LabelTable::function(Function function) {
  return remembered(functions_, function, [&] { return named(to_string(function)); });
}

std::uint32_t LabelTable::range(const Range& range, const StringTable& strings) {
  const bool is_operator = range.kind == RangeKind::kOperator;
  if (!is_operator && range.kind != RangeKind::kNvtx && range.kind != RangeKind::kAnnotation &&
      range.kind != RangeKind::kNvtxStartEnd) {
    return 0;
  }
  std::optional<std::uint32_t>& known = ranges_[range.name.value + (is_operator ? 1 : 0)];
  if (known) {
    return *known;
  }
  const std::string& name = strings[range.name];
  if (name.starts_with("autograd::engine::")) {
    return known.emplace(named(kBackward));
  }
  if (is_operator || name.starts_with("nccl") || name.starts_with(kGlooPrefix) ||
      name.starts_with("Thunk:") || range.domain == kNcclDomain || range.domain == kCcclDomain ||
      name.find(", op_id = ") != std::string::npos) {
    return known.emplace(0);
  }
  has_seen_xla_ = has_seen_xla_ || is_xla_execution(name);
  // Without its number, a step's range reads the same in every iteration.
  const std::string_view stem = framework_stem(name).value_or(split_trailing_number(name).stem);
  const StringId id = string_id(stem);
  // A program with this many stems puts data in its names. A new one must then come twice.
  constexpr std::size_t kManyStems = 1024;
  if (stems_.size() >= kManyStems && !stems_.contains(id) &&
      !std::exchange(stems_seen_once_[id.value], true)) {
    one_off_ranges_ = one_off_ranges_ != 0 ? one_off_ranges_ : named("one-off ranges");
    return one_off_ranges_;
  }
  return known.emplace(remembered(stems_, id, [&] { return named(stem); }));
}

std::uint32_t LabelTable::within(std::uint32_t parent, std::uint32_t label) {
  return remembered(nested_, std::uint64_t{parent} << 32 | label,
                    [&] { return named(labels_[label].name, parent); });
}

}  // namespace dprof::analysis
