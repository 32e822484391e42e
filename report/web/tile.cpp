#include "report/web/tile.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "report/compact_json.h"
#include "report/timeline/details.h"
#include "report/web/kernel_names.h"

namespace dprof::report {
namespace {

using Json = nlohmann::ordered_json;

Json details_json(const std::vector<SliceDetail>& details) {
  Json object = Json::object();
  for (const SliceDetail& detail : details) {
    // A slice carries its own split. Without it, most slices of one name share their details.
    if (detail.key != "wait_ns" && detail.key != "transfer_ns") {
      std::visit([&](const auto& value) { object[std::string(detail.key)] = value; }, detail.value);
    }
  }
  return object;
}

/// Gives equal keys one number, counting from 0.
template <class Key>
std::pair<std::int64_t, bool> number_for(std::unordered_map<Key, std::int64_t>& known, Key key) {
  const auto [entry, is_new] = known.try_emplace(std::move(key), known.size());
  return {entry->second, is_new};
}

class TileBuilder : public TrackSink {
 public:
  TileBuilder(const Overlay& overlay, Nanos resolution_ns)
      : overlay_(overlay), resolution_ns_(resolution_ns) {}

  void add_slice(const Track& track, const Slice& slice) override {
    auto& lanes = track_data(track).lanes;
    const auto free = std::ranges::find_if(lanes, [&](const std::vector<Drawn>& lane) {
      return lane.back().interval.end <= slice.interval.start;
    });
    if (free == lanes.end()) {
      lanes.push_back({draw(slice)});
    } else if (slice.interval.end - free->back().interval.start < resolution_ns_) {
      merge(free->back(), slice);
    } else {
      free->push_back(draw(slice));
    }
  }

  /// Values within one step of the resolution give way to their peak. A flag's is its 0, such as a
  /// link that is down.
  void add_value(const Track& track, AlignedTime time, double value) override {
    auto& values = track_data(track).values;
    if (values.size() >= 2 && time - values[values.size() - 2].first < resolution_ns_) {
      std::optional<double>& peak = values[values.size() - 2].second;
      const std::optional<double> next = values.back().second;
      peak = track.unit == "flag" && peak && next ? std::min(peak, next) : std::max(peak, next);
      values.pop_back();
    }
    values.emplace_back(time, value);
  }

  void end_values(const Track& track, AlignedTime time) override {
    track_data(track).values.emplace_back(time, std::nullopt);
  }

  void describe(Json& tile, std::vector<std::uint32_t>* operations) {
    tile["tracks"] = Json::array();
    for (const auto& [index, data] : tracks_) {
      Json track{{"name", data.track.name},
                 {"section", to_string(data.track.section)},
                 {"unit", data.track.unit},
                 {"lanes", Json::array()},
                 {"values", Json::array()}};
      for (const std::vector<Drawn>& lane : data.lanes) {
        track["lanes"].push_back(columns_of(lane));
        for (const Drawn& drawn : lane) {
          if (operations != nullptr && drawn.operation != kUnknown) {
            operations->push_back(drawn.operation);
          }
        }
      }
      for (const auto& [time, value] : data.values) {
        track["values"].push_back({time - overlay_.extent().start,
                                   value ? Json(std::round(*value * 100) / 100) : Json()});
      }
      tile["tracks"].push_back(std::move(track));
    }
    tile["names"] = std::move(names_);
    tile["details"] = std::move(details_);
    tile["fused"] = std::move(fused_);
    if (operations != nullptr) {
      operations->insert(operations->end(), fused_operations_.begin(), fused_operations_.end());
    }
  }

 private:
  struct Drawn {
    AlignedInterval interval;
    std::int64_t name = 0;
    std::int64_t details = kUnknown;
    std::int64_t wait_ns = kUnknown;
    std::int64_t operation = kUnknown;
    std::int64_t launch = kUnknown;
    std::int64_t count = 1;
    Nanos longest_ns = 0;
  };

  struct TrackData {
    Track track;
    std::vector<std::vector<Drawn>> lanes;
    std::vector<std::pair<AlignedTime, std::optional<double>>> values;
  };

  TrackData& track_data(const Track& track) {
    const auto [entry, is_new] = tracks_.try_emplace(track.index);
    if (is_new) {
      entry->second.track = track;
    }
    return entry->second;
  }

  /// Kernels that share a short name have a number each, and details that hold the full name.
  std::int64_t name_number(const Slice& slice) {
    const auto* kernel = std::get_if<const Kernel*>(&slice.source);
    const auto [number, is_new] = number_for(name_numbers_, slice.name_key());
    if (is_new) {
      names_.push_back(Json::array({slice.name, to_string(slice.kind)}));
    }
    if (is_new && kernel != nullptr) {
      names_.back().push_back(kernel_id_text((*kernel)->name));
      names_.back().push_back(details_number(details_of(slice, overlay_)));
    }
    return number;
  }

  std::int64_t details_number(const std::vector<SliceDetail>& details) {
    if (details.empty()) {
      return kUnknown;
    }
    std::uint64_t hash = 0;
    for (const SliceDetail& detail : details) {
      constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
      const std::uint64_t value = std::hash<decltype(detail.value)>{}(detail.value);
      hash = std::rotl((hash + value) * kOdd, 31) ^ string_id(detail.key).value;
    }
    const auto [number, is_new] = number_for(detail_numbers_, hash);
    if (is_new) {
      details_.push_back(details_json(details));
    }
    return number;
  }

  Drawn draw(const Slice& slice) {
    Drawn drawn{.interval = slice.interval,
                .name = name_number(slice),
                .details = details_number(details_of(slice, overlay_)),
                .longest_ns = slice.interval.length()};
    if (!slice.members.empty()) {
      drawn.wait_ns = slice.members.front()->transfer_start - slice.interval.start;
      drawn.operation = slice.members.front()->operation;
    }
    if (slice.members.size() > 1) {
      add_fused(slice, drawn.operation);
    }
    if (slice.launch != 0) {
      drawn.launch = number_for(launch_numbers_, slice.launch).first;
    }
    return drawn;
  }

  void add_fused(const Slice& slice, std::int64_t first_operation) {
    Json parts = Json::array();
    for (const MemberRecord* member : slice.members) {
      parts.push_back({member->operation, details_number(details_of(*member, slice, overlay_))});
      fused_operations_.push_back(member->operation);
    }
    fused_.push_back({slice.interval.start - overlay_.extent().start, first_operation, parts});
  }

  /// The merged slice has the name of its longest part and the details of its first.
  void merge(Drawn& last, const Slice& slice) {
    const bool is_longest = slice.interval.length() > last.longest_ns;
    last = {.interval = {last.interval.start, slice.interval.end},
            .name = is_longest ? name_number(slice) : last.name,
            .details = last.details,
            .count = last.count + 1,
            .longest_ns = std::max(last.longest_ns, slice.interval.length())};
  }

  /// Columns compress better than rows, and gaps better than times.
  Json columns_of(const std::vector<Drawn>& lane) const {
    const auto column = [&](auto value_of) {
      Json::array_t values;
      values.reserve(lane.size());
      for (const Drawn& drawn : lane) {
        values.emplace_back(std::invoke(value_of, drawn));
      }
      return values;
    };
    AlignedTime end = overlay_.extent().start;
    std::int64_t launch = 0;
    Json columns;
    columns["gap"] = column([&](const Drawn& drawn) {
      return drawn.interval.start - std::exchange(end, drawn.interval.end);
    });
    columns["length"] = column([](const Drawn& drawn) { return drawn.interval.length(); });
    columns["launch_step"] = column(
        [&](const Drawn& drawn) { return drawn.launch - std::exchange(launch, drawn.launch); });
    columns["name"] = column(&Drawn::name);
    columns["details"] = column(&Drawn::details);
    columns["wait"] = column(&Drawn::wait_ns);
    columns["operation"] = column(&Drawn::operation);
    columns["count"] = column(&Drawn::count);
    return columns;
  }

  const Overlay& overlay_;
  Nanos resolution_ns_;
  std::map<std::size_t, TrackData> tracks_;
  std::unordered_map<std::uint64_t, std::int64_t> name_numbers_;
  std::unordered_map<std::uint64_t, std::int64_t> detail_numbers_;
  std::unordered_map<std::uint64_t, std::int64_t> launch_numbers_;
  Json names_ = Json::array();
  Json details_ = Json::array();
  Json fused_ = Json::array();
  std::vector<std::uint32_t> fused_operations_;
};

}  // namespace

std::string tile_json(const Timeline& timeline, std::size_t group, AlignedInterval within,
                      Nanos resolution_ns, std::vector<std::uint32_t>* operations) {
  TileBuilder builder(timeline.overlay(), resolution_ns);
  Json tile{{"unreadable_events", timeline.read(timeline.groups().at(group), within, builder)}};
  builder.describe(tile, operations);
  return compact_json(tile);
}

std::string operation_json(const Timeline& timeline, std::uint32_t number) {
  const Overlay& overlay = timeline.overlay();
  const OperationRecord& operation = overlay.operations()[number];
  Json members = Json::array();
  for (const MemberRecord& member : overlay.members_of(operation)) {
    members.push_back({analysis::RowIndex{member.row},
                       member.interval.start - overlay.extent().start,
                       member.transfer_start - member.interval.start, member.interval.length()});
  }
  return compact_json(members);
}

}  // namespace dprof::report
