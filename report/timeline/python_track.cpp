// Samples of Python's stack as a track: each is a slice up to the next, named after the user's
// line.
#include <algorithm>

#include "analysis/host/code_profile.h"
#include "report/timeline/track_set.h"
#include "trace/frames.h"
#include "trace/window_reader.h"

namespace dprof::report {
namespace {

bool samples_python(const Process& process) {
  return std::ranges::any_of(process.facts.sources, [&](const SourceStatus& status) {
    return status.available && process.facts.strings[status.source] == "python_stacks";
  });
}

/// The innermost frame of the user's own, or else the innermost of all.
std::string_view line_in(std::string_view stack) {
  const std::vector<std::string_view> frames = frames_of(stack);
  const auto users = std::ranges::find_if(
      frames, [](std::string_view frame) { return Frame::read(frame).is_users(); });
  return users != frames.end() ? *users : frames.empty() ? "stack not read" : frames.front();
}

}  // namespace

void read_python_track(const Timeline& timeline, const Process& process, AlignedInterval within,
                       TrackSet& tracks) {
  // The samples on both sides of `within` are needed too, so this is a reading of its own.
  if (!samples_python(process)) {
    return;
  }
  constexpr Nanos kMargin = analysis::kLongestSampleNs;
  const clocksync::ClockFit& clock = timeline.overlay().clocks()[process.clock];
  WindowReader reader(process, {Table::kPythonSamples},
                      clock.to_local({within.start - kMargin, within.end + kMargin}));
  const auto add = [&](const PythonSample& sample, const PythonSample* next) {
    const bool lasts = next != nullptr && next->time - sample.time < kMargin;
    const AlignedInterval interval{clock.to_aligned(sample.time),
                                   clock.to_aligned(lasts ? next->time : sample.time)};
    if (touches(interval, within)) {
      const StringTable& texts = reader.strings();
      const std::string_view line = line_in(texts[sample.stack]);
      const SampledLine source{&sample, lasts && line_in(texts[next->stack]) == line ? line : ""};
      tracks.sink().add_slice(tracks.get("Python, sampled", Section::kCpu, TrackShape::kFlat),
                              {.interval = interval,
                               .name = line,
                               .kind = SliceKind::kPythonLine,
                               .source = &source,
                               .process = &process,
                               .strings = &texts});
    }
  };
  std::optional<PythonSample> last;
  while (const Batch* batch = reader.next()) {
    for (const PythonSample& sample : batch->python_samples) {
      if (last) {
        add(*last, &sample);
      }
      last = sample;
    }
  }
  if (last) {
    add(*last, nullptr);
  }
}

}  // namespace dprof::report
