#include "trace/import/xspace/outline.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/errors.h"
#include "trace/import/as_name.h"
#include "trace/import/json_scanner.h"
#include "trace/string_table.h"

namespace dprof::import::xspace {
namespace {

constexpr int kErrorsOfSpace = 2;
constexpr int kWarningsOfSpace = 3;
constexpr int kHostsOfSpace = 4;
constexpr int kNameOfPlane = 2;
constexpr int kEventNamesOfPlane = 4;
constexpr int kStatNamesOfPlane = 5;
constexpr int kStatsOfPlane = 6;
constexpr int kIdOfLine = 1;
constexpr int kNameOfLine = 2;
constexpr int kStartOfLine = 3;

/// A name's entry carries a whole HLO module, of which parsing makes three copies.
constexpr std::size_t kMaxEntryBytes = std::size_t{128} << 20;
/// A plane's own stats that dprof reads are numbers and short texts.
constexpr std::size_t kMaxPlaneStatBytes = 4096;
/// Real outlines take a few MiB.
constexpr std::size_t kMaxOutlineBytes = std::size_t{256} << 20;

StatKey stat_key(std::string_view name) {
  using enum StatKey;
  static constexpr std::pair<std::string_view, StatKey> kKeys[] = {
      {"correlation_id", kCorrelation},
      {"kernel_details", kKernelDetails},
      {"memcpy_details", kCopyDetails},
      {"memset_details", kMemsetDetails},
      {"memalloc_details", kAllocationDetails},
      {"memfree_details", kAllocationDetails},
      {"MemFree_details", kAllocationDetails},
      {"cuda_graph_node_id", kGraphNode},
      {"hlo_op", kHloOp},
      {"hlo_module", kHloModule},
      {"program_id", kProgram},
      {"step_num", kStep},
      {"replica", kReplica},
      {"partition", kPartition},
      {"device", kCliqueDevice},
      {"rank", kCliqueRank},
      {"clique_key", kCliqueKey},
      {"device_ordinal", kCpuDevice},
      {"_pt", kRuntimeLink},
      {"_ct", kRuntimeLink},
  };
  for (const auto& [spelling, key] : kKeys) {
    if (spelling == name) {
      return key;
    }
  }
  return kOther;
}

class OutlineReader {
 public:
  explicit OutlineReader(const std::filesystem::path& path) : path_(path), fields_(path) {}

  Outline read() {
    const bool sound = fields_.for_each_field([&](const Field& field) {
      if (field.is_bytes(kPlanesOfSpace)) {
        read_plane(field);
      } else if (field.is_bytes(kHostsOfSpace)) {
        outline_.hosts.push_back(text(field));
      } else if (field.is_bytes(kErrorsOfSpace) || field.is_bytes(kWarningsOfSpace)) {
        outline_.warnings.push_back(text(field));
      }
    });
    note_damage(sound);
    outline_.is_cut_off = !sound && fields_.ran_out();
    return std::move(outline_);
  }

 private:
  void note_damage(bool sound) {
    if (!sound && !outline_.first_damage) {
      outline_.first_damage = fields_.position();
    }
  }

  void spend(std::size_t bytes) {
    if ((spent_bytes_ += bytes) > kMaxOutlineBytes) {
      throw InputError(fmt::format(
          "{}: its names and threads take over {} MiB, which is more than dprof reads; profile "
          "fewer steps, or put no data in the names of annotations",
          path_.string(), kMaxOutlineBytes >> 20));
    }
  }

  std::string text(const Field& field) {
    std::string read = fields_.text(field);
    spend(sizeof(std::string) + read.size());
    return read;
  }

  void read_plane(const Field& message) {
    spend(sizeof(Plane));
    Plane& plane = outline_.planes.emplace_back();
    plane.is_whole = fields_.for_each_field_in(message, [&](const Field& field) {
      if (field.is_bytes(kNameOfPlane)) {
        plane.name = text(field);
      } else if (field.is_bytes(kLinesOfPlane)) {
        plane.lines.push_back(read_line(field));
      } else if (field.is_bytes(kEventNamesOfPlane)) {
        read_name(field, plane.event_names);
      } else if (field.is_bytes(kStatNamesOfPlane)) {
        read_name(field, plane.stat_names);
      } else if (schema::Stat stat;
                 field.is_bytes(kStatsOfPlane) && fields_.parse(field, kMaxPlaneStatBytes, stat)) {
        spend(sizeof(stat) + field.value);
        plane.stats.push_back(std::move(stat));
      }
    });
    note_damage(plane.is_whole);
  }

  Line read_line(const Field& message) {
    spend(sizeof(Line));
    Line line;
    note_damage(fields_.for_each_field_in(message, [&](const Field& field) {
      if (field.is_bytes(kEventsOfLine)) {
        line.events += 1;
      } else if (field.is_number(kIdOfLine)) {
        line.id = static_cast<std::int64_t>(field.value);
      } else if (field.is_bytes(kNameOfLine)) {
        line.name = text(field);
      } else if (field.is_number(kStartOfLine)) {
        line.start_ns = static_cast<Nanos>(field.value);
      }
    }));
    return line;
  }

  /// What an entry that cannot be read would have named is counted when it is met.
  void read_name(const Field& field, std::unordered_map<std::int64_t, Name>& names) {
    schema::NameEntry entry;
    if (!fields_.parse(field, kMaxEntryBytes, entry)) {
      return;
    }
    const std::string name = as_name(entry.name().text());
    spend(2 * sizeof(Name) + name.size());
    names[entry.id()] = {name, string_id(name), stat_key(name)};
    for (const schema::Stat& stat : entry.name().stats()) {
      if (auto module = stat.has_blob() ? HloModule::parse(stat.blob()) : std::nullopt) {
        spend(sizeof(*module) + module->bytes_in_memory());
        outline_.modules.try_emplace(name, std::move(*module));
      }
    }
  }

  const std::filesystem::path& path_;
  FieldReader fields_;
  Outline outline_;
  std::size_t spent_bytes_ = 0;
};

}  // namespace

std::optional<std::int64_t> Plane::number_of(const schema::Stat& stat) const {
  if (stat.has_number()) {
    return stat.number();
  }
  if (stat.has_unsigned_number()) {
    return static_cast<std::int64_t>(stat.unsigned_number());
  }
  return parse_decimal(text_of(stat));
}

std::string_view Plane::text_of(const schema::Stat& stat) const {
  if (!stat.has_text_id()) {
    return stat.text();
  }
  const auto found = stat_names.find(static_cast<std::int64_t>(stat.text_id()));
  return found == stat_names.end() ? std::string_view{} : found->second.text;
}

const schema::Stat& Plane::stat(std::string_view stat_name) const {
  const auto found = std::ranges::find_if(stats, [&](const schema::Stat& each) {
    const auto own = stat_names.find(each.name_id());
    return own != stat_names.end() && own->second.text == stat_name;
  });
  return found == stats.end() ? schema::Stat::default_instance() : *found;
}

std::optional<std::int64_t> Outline::number(std::string_view stat_name) const {
  for (const Plane& plane : planes) {
    if (const auto found = plane.number_of(plane.stat(stat_name))) {
      return found;
    }
  }
  return std::nullopt;
}

Outline read_outline(const std::filesystem::path& path) {
  return OutlineReader(path).read();
}

}  // namespace dprof::import::xspace
