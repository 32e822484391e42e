#include "trace/import/xspace/xspace.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/errors.h"
#include "trace/import/xspace/gpu_events.h"
#include "trace/import/xspace/host_events.h"
#include "trace/import/xspace/topology.h"

namespace dprof::import::xspace {
namespace {

/// A longer event counts as damaged. Real ones take a few hundred bytes.
constexpr std::size_t kMaxEventBytes = std::size_t{1} << 20;
constexpr std::int64_t kPicosPerNano = 1000;
/// The counter has the rest.
constexpr std::size_t kMostWarningsShown = 5;

bool is_host(const Plane& plane) {
  return plane.name == "/host:CPU" || plane.name == "Host Threads" || plane.name == "/host:CUPTI" ||
         plane.name == "/host:ROCTRACER" || plane.name == "/host:python-tracer";
}

bool has_events(const Plane& plane) {
  return std::ranges::any_of(plane.lines, [](const Line& line) { return line.events > 0; });
}

void refuse_other_profiles(const Outline& outline, const std::string& file) {
  if (std::ranges::any_of(outline.planes, [](const Plane& plane) {
        return plane.name.starts_with("/device:TPU") && has_events(plane);
      })) {
    throw InputError(fmt::format(
        "{}: it is a profile of TPUs, and dprof reads those of GPUs and CPUs; open it with XProf",
        file));
  }
  if (std::ranges::count(outline.planes, "/host:CPU", &Plane::name) > 1) {
    throw InputError(fmt::format(
        "{}: it joins the profiles of several processes; give each one's own .xplane.pb", file));
  }
}

class ProfileReader {
 public:
  ProfileReader(const ImportedFile& file, const Outline& outline, RunBuilder& builder,
                const std::function<void(std::uint64_t)>& on_read)
      : file_(file.path.string()),
        outline_(outline),
        fields_(file.path, on_read),
        id_(file.process_id(0)),
        start_ns_(outline.number("profile_start_time")),
        writer_(builder, id_, file_),
        host_(writer_),
        collectives_(outline) {}

  Recording read() {
    auto plane = outline_.planes.begin();
    fields_.for_each_field([&](const Field& field) {
      if (field.is_bytes(kPlanesOfSpace) && plane != outline_.planes.end()) {
        read_plane(field, *plane++);
      }
    });
    host_.finish();
    if (writer_.event_count() == 0) {
      throw InputError(fmt::format(
          "{}: {}", file_,
          outline_.first_damage
              ? "it is cut off or damaged before the names of its events; copy it again"
              : "it holds no event; let the job run between the profiler's start and stop"));
    }
    report_damage();
    topology_.settle(outline_);
    for (const Operation& operation :
         collectives_.describe(writer_.link_operations({}), topology_, writer_.facts())) {
      writer_.add(operation);
    }
    writer_.finish(!outline_.first_damage, 0);
    return {.id = id_,
            .recorder = "xspace",
            .host = outline_.hosts.empty() ? "" : outline_.hosts[0],
            .on_host_clock = on_host_clock_,
            .pid = outline_.number("process_id").value_or(0),
            .rank = topology_.rank(),
            .world_size = topology_.world_size(),
            .main_thread = host_.main_thread(),
            .rank_is_inferred = true};
  }

 private:
  void read_plane(const Field& message, const Plane& plane) {
    const std::optional<DeviceIndex> gpu = gpu_of(plane);
    if (!plane.is_whole || !has_events(plane) || !(gpu || is_host(plane))) {
      return;
    }
    if (gpu) {
      Batch& facts = writer_.facts();
      facts.devices.push_back(describe_gpu(plane, *gpu, facts.strings));
      topology_.note_working_gpu(*gpu);
    }
    auto next_line = plane.lines.begin();
    fields_.for_each_field_in(message, [&](const Field& field) {
      if (!field.is_bytes(kLinesOfPlane) || next_line == plane.lines.end()) {
        return;
      }
      const Line& line = *next_line++;
      if (!gpu) {
        host_.begin_thread(line);
        read_events(field, plane, line, [&](const TimedEvent& event) {
          topology_.note(event);
          host_.add(event);
        });
      } else if (is_stream(line)) {
        read_events(field, plane, line, [&](const TimedEvent& event) {
          opaque_graphs_ += event.name->text.starts_with("CudaGraphExec") ? 1 : 0;
          write_gpu_event(event, *gpu, static_cast<StreamId>(line.id), collectives_, writer_);
        });
      }
    });
  }

  template <class Visit>
  void read_events(const Field& message, const Plane& plane, const Line& line, Visit visit) {
    const bool is_relative = line.start_ns < kEarliestEpochTimeNs;
    on_host_clock_ = on_host_clock_ && (!is_relative || start_ns_ || line.events == 0);
    const Nanos base_ns = is_relative ? start_ns_.value_or(0) : 0;
    fields_.for_each_field_in(message, [&](const Field& field) {
      if (!field.is_bytes(kEventsOfLine)) {
        return;
      }
      const int offset = fields_.position();
      const auto name = fields_.parse(field, kMaxEventBytes, event_)
                            ? plane.event_names.find(event_.name_id())
                            : plane.event_names.end();
      if (name == plane.event_names.end()) {
        first_damaged_event_ = damaged_events_++ == 0 ? offset : first_damaged_event_;
      } else if (const auto interval = interval_of_event(base_ns, line.start_ns)) {
        visit(with_stats({&plane, &name->second, *interval}));
      } else {
        writer_.count_untimed();
      }
    });
  }

  std::optional<LocalInterval> interval_of_event(Nanos base_ns, Nanos line_ns) const {
    Nanos origin_ns = 0;
    std::int64_t end_ps = 0;
    LocalInterval interval;
    const bool is_timed =
        !event_.has_occurrences() && event_.duration_ps() >= 0 &&
        !__builtin_add_overflow(base_ns, line_ns, &origin_ns) &&
        !__builtin_add_overflow(event_.offset_ps(), event_.duration_ps(), &end_ps) &&
        !__builtin_add_overflow(origin_ns, event_.offset_ps() / kPicosPerNano,
                                &interval.start.ns) &&
        !__builtin_add_overflow(origin_ns, end_ps / kPicosPerNano, &interval.end.ns);
    return is_timed ? std::optional(interval) : std::nullopt;
  }

  TimedEvent with_stats(TimedEvent event) const {
    for (const schema::Stat& stat : event_.stats()) {
      if (const auto name = event.plane->stat_names.find(stat.name_id());
          name != event.plane->stat_names.end()) {
        event.stats[static_cast<std::size_t>(name->second.key)] = &stat;
      }
    }
    return event;
  }

  void report_damage() {
    Batch& facts = writer_.facts();
    if (outline_.first_damage) {
      const auto lost = std::ranges::find(outline_.planes, false, &Plane::is_whole);
      facts.add_quality(
          "cut_off_files", 1,
          fmt::format("{}: it is {} at byte offset {}; kept the {} event(s) that are sound{}",
                      file_, outline_.is_cut_off ? "cut off" : "damaged", *outline_.first_damage,
                      writer_.event_count(),
                      lost == outline_.planes.end() ? "" : ", but none of " + lost->name));
    }
    if (damaged_events_ > 0) {
      facts.add_quality("damaged_events", damaged_events_,
                        fmt::format("{}: {} event(s) were damaged beyond repair and were left out, "
                                    "the first at byte offset {}",
                                    file_, damaged_events_, first_damaged_event_));
    }
    if (opaque_graphs_ > 0) {
      facts.add_quality("opaque_graphs", opaque_graphs_);
    }
    for (std::size_t i = 0; i < outline_.warnings.size(); ++i) {
      facts.add_quality("profiler_warnings", 1,
                        i < kMostWarningsShown
                            ? fmt::format("{}: its profiler says: {}", file_, outline_.warnings[i])
                            : "");
    }
  }

  std::string file_;
  const Outline& outline_;
  FieldReader fields_;
  ProcessId id_;
  std::optional<Nanos> start_ns_;
  ProcessWriter writer_;
  HostEvents host_;
  XlaCollectives collectives_;
  Topology topology_;
  schema::Event event_;  ///< Parsed into again and again, which keeps its memory.
  bool on_host_clock_ = true;
  std::int64_t damaged_events_ = 0;
  int first_damaged_event_ = 0;
  std::int64_t opaque_graphs_ = 0;
};

}  // namespace

bool starts_like_xspace(std::string_view start) {
  constexpr std::uint32_t kPlaneTag = 0x0A;
  constexpr std::uint32_t kIdTag = 0x08;
  constexpr std::uint32_t kNameTag = 0x12;
  constexpr std::uint32_t kHostTag = 0x22;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(start.data()),
                                               static_cast<int>(start.size()));
  std::uint64_t number = 0;
  std::uint32_t tag = input.ReadTag();
  while (tag == kHostTag && input.ReadVarint64(&number) && input.Skip(static_cast<int>(number))) {
    tag = input.ReadTag();
  }
  if (tag != kPlaneTag || !input.ReadVarint64(&number)) {
    return false;
  }
  tag = input.ReadTag();
  if (tag == kIdTag && input.ReadVarint64(&number)) {
    tag = input.ReadTag();
  }
  if (tag != kNameTag || !input.ReadVarint64(&number)) {
    return false;
  }
  const std::string_view name = start.substr(input.CurrentPosition());
  return name.starts_with("/host:") || name.starts_with("/device:") ||
         name.starts_with("Task Environment");
}

Recording read_profile(const ImportedFile& file, RunBuilder& builder,
                       const std::function<void(std::uint64_t)>& on_read) {
  std::error_code is_pipe;
  const std::uintmax_t bytes = std::filesystem::file_size(file.path, is_pipe);
  if (is_pipe) {
    throw InputError(fmt::format("{}: an XSpace is read twice, so give a file and not a pipe",
                                 file.path.string()));
  }
  if (bytes > kMaxFileBytes) {
    throw InputError(
        fmt::format("{}: it is longer than the 2 GiB that a protobuf can have; profile fewer steps",
                    file.path.string()));
  }
  const Outline outline = read_outline(file.path);
  refuse_other_profiles(outline, file.path.string());
  return ProfileReader(file, outline, builder, on_read).read();
}

}  // namespace dprof::import::xspace
