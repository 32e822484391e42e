#include "launch/wrap/recorded_process.h"

#include <sys/wait.h>

#include "launch/wrap/process_tree.h"
#include "trace/attempts.h"
#include "transport/this_host.h"

namespace dprof::launch {

RecordedProcess::RecordedProcess(pid_t pid, std::vector<pid_t> ancestors,
                                 const WrapOptions& options, LocalTime since,
                                 transport::Sender& sender)
    : options_(options),
      program_(options.program),
      traits_{.pid = pid,
              .ancestors = std::move(ancestors),
              .placement = detect_placement(own_variable),
              .is_rays = belongs_to_ray(pid)},
      first_seen_(transport::local_now()),
      worker_(torchrun_worker_of(pid)),
      level_(static_cast<CaptureLevel>(options.tracing.level)),
      trigger_(options.capture),
      steps_(options.capture.iteration_name),
      stream_(sender) {
  if (options.capture.trigger != Trigger::kNone) {
    rows_.capture_changes.push_back({since, CaptureLevel::kOff});
  } else if (level_ != CaptureLevel::kFull) {
    rows_.capture_changes.push_back({since, level_});
  }
  if (options.cpu.any()) {
    cpu_.emplace(pid, options.cpu);
    cpu_->enable(level_ == CaptureLevel::kFull);
  }
  if (options.samples_gpu_counters) {
    gpu_counters_.emplace(pid);
  }
  if (const std::optional<int> restarts = torchrun_restarts(own_variable); restarts && worker_) {
    note_worker(*restarts);
  }
}

void RecordedProcess::attach(std::unique_ptr<collector::TracedProcess> rings) {
  rings_ = std::move(rings);
  rings_->set_level(level_);
  if (const std::vector<std::string> words = command_line_of(pid()); !words.empty()) {
    program_ = program_name(words);
  }
  if (const std::optional<int> restarts = torchrun_restarts(variables())) {
    note_worker(*restarts);
  }
  if (worker_ == pid()) {
    exit_.emplace(pid());
  }
}

Variables RecordedProcess::variables() const {
  return [this](const std::string& name) { return rings_->variable(name).value_or(""); };
}

void RecordedProcess::note_worker(int restarts) {
  if (std::exchange(restarts_, restarts) != restarts) {
    rows_.workers.push_back({first_seen_, worker_.value_or(0), restarts});
  }
}

void RecordedProcess::place(const std::optional<Placement>& placement, int attempt) {
  traits_.placement = placement;
  note_worker(attempt);
}

void RecordedProcess::set_level(CaptureLevel level, LocalTime now) {
  if (level == level_) {
    return;
  }
  note_opening();
  level_ = level;
  if (rings_) {
    rings_->set_level(level);
  }
  if (cpu_) {
    cpu_->enable(level == CaptureLevel::kFull);
  }
  const std::vector<LocalInterval>& windows = trigger_.windows();
  opening_since_.reset();
  if (options_.capture.trigger == Trigger::kNone && level == CaptureLevel::kFull) {
    opening_since_ = now;
    note_opening();
  } else if (options_.capture.trigger == Trigger::kNone ||
             (!windows.empty() && now < windows.back().end)) {
    rows_.capture_changes.push_back({now, level});
  }
}

bool RecordedProcess::is_capturing_detail() const {
  const std::vector<LocalInterval>& windows = trigger_.windows();
  return level_ == CaptureLevel::kFull &&
         (options_.capture.trigger == Trigger::kNone ||
          (!windows.empty() && transport::local_now() < windows.back().end));
}

/// A window that began before its kernels were recorded would show an idle GPU.
void RecordedProcess::note_opening() {
  const std::optional<LocalTime> ready = rings_ ? rings_->gpu_recorded_since() : opening_since_;
  if (opening_since_ && ready) {
    rows_.capture_changes.push_back({std::max(*opening_since_, *ready), CaptureLevel::kFull});
    opening_since_.reset();
  }
}

void RecordedProcess::sample_python(bool may_stand_in) {
  const bool is_wanted = (is_rank() || may_stand_in) && rings_ && level_ != CaptureLevel::kOff;
  const ring::PythonThreads threads = is_wanted ? rings_->python_threads() : ring::PythonThreads{};
  if (!python_ && threads.front().state != 0 && options_.python_samples_hz > 0) {
    python_.emplace(pid(), options_.python_samples_hz);
  }
  if (python_) {
    python_->follow(threads);
    python_->poll(rows_);
  }
}

void RecordedProcess::drain(bool may_stand_in) {
  note_opening();
  sample_python(may_stand_in);
  if (rings_) {
    const std::size_t known = rows_.ranges.size();
    rings_->drain(rows_);
    notes_.take_from(rows_, known);
  }
  if (cpu_) {
    cpu_->poll(rows_);
  }
  if (gpu_counters_) {
    gpu_counters_->poll(rows_, is_rank() && is_capturing_detail());
  }
  if (!role_) {
    rows_.heartbeats.clear();
  }
}

void RecordedProcess::finish(std::optional<Ending> ending) {
  note_opening();
  if (rings_) {
    const std::size_t known = rows_.ranges.size();
    rings_->finish(rows_);
    notes_.take_from(rows_, known);
    notes_.release_iteration(rows_);
  }
  if (cpu_) {
    cpu_->finish(rows_);
  }
  if (gpu_counters_) {
    gpu_counters_->finish(rows_);
  }
  if (python_) {
    python_->poll(rows_);
    python_.reset();
  }
  is_finished_ = true;
  ending_ = ending;
}

std::optional<Ending> RecordedProcess::find_ending(LocalTime now) const {
  if (!rings_ || rings_->alive()) {
    return std::nullopt;
  }
  const Exit exit = exit_ ? exit_->await() : Exit{now, zombie_status_of(pid())};
  if (exit.wait_status) {
    return ending_of(*exit.wait_status, exit.time);
  }
  return Ending{exit.time, kUnknown, rings_->exited() ? EndKind::kExited : EndKind::kSignalled};
}

bool RecordedProcess::study() {
  bool changed = false;
  // The group is noted before its communicators, so that all members agree on which is widest.
  if (const std::optional<GroupPlace> group = notes_.take_group(); group && group->size > 1) {
    traits_.join({string_id(group->address).value}, group->size, group->rank);
    changed = true;
  }
  changed = traits_.observe(rows_) || changed;
  if (worker_ == pid() && ending_ && is_failure(*ending_)) {
    traits_.is_failed_worker = true;
    changed = true;
  }
  if (changed && rings_) {
    traits_.placement = detect_placement(variables());
  }
  return changed;
}

void RecordedProcess::assume(const Role& role) {
  if (role_ != role) {
    role_ = role;
    stream_.identify(pid(), program_, role);
  }
  if (is_rank() && restarts_ && rings_ && !exit_ && !is_finished_) {
    exit_.emplace(pid());
  }
}

std::vector<LocalInterval> RecordedProcess::watch(LocalTime now) {
  const CaptureOptions& capture = options_.capture;
  if (!is_rank() || !rings_ || (capture.trigger == Trigger::kNone && !capture.sample_mode)) {
    return {};
  }
  if (!capture.sample_mode) {
    trigger_.observe(rows_, rings_->open_nvtx_ranges(), now, is_finished_);
    return {};
  }
  std::vector<LocalInterval> steps = steps_.observe(rows_, rings_->open_nvtx_ranges(), now, false);
  std::erase_if(steps, [](const LocalInterval& step) { return step.end == LocalTime::max(); });
  return steps;
}

void RecordedProcess::send(const CaptureTrigger& governing, LocalTime now) {
  if (!role_) {
    return;
  }
  if (options_.capture.trigger != Trigger::kNone) {
    filter_.apply(rows_, governing.windows(), governing.settled_until(now));
  }
  stream_.send(rows_);
  filter_.forget_texts(rows_.strings);
  if (ending_) {
    // _exit looks like a signal from here. Helpers commonly leave that way, whereas a rank that
    // does has lost its last GPU records all the same.
    if (ending_->code == kUnknown && !is_rank()) {
      ending_->kind = EndKind::kExited;
    }
    // Ray ends the workers that it no longer needs with status 1, which is no failure of theirs.
    if (traits_.is_rays && ending_->kind == EndKind::kExited && ending_->code == 1) {
      ending_->code = kUnknown;
    }
    stream_.end(*ending_);
  }
}

Ending ending_of(int wait_status, LocalTime time) {
  return WIFSIGNALED(wait_status) ? Ending{time, WTERMSIG(wait_status), EndKind::kSignalled}
                                  : Ending{time, WEXITSTATUS(wait_status), EndKind::kExited};
}

}  // namespace dprof::launch
