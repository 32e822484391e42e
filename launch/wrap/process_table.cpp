#include "launch/wrap/process_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "launch/wrap/process_tree.h"

namespace dprof::launch {
namespace {

/// The GPU runs behind the host, so a window's kernels are recorded for this long after its end.
constexpr Nanos kGpuLag = 2 * kSecond;
/// CPU activity is held back this long at most, in case the command turns out to be a launcher.
constexpr Nanos kTimeToShowWork = 10 * kSecond;
/// More than a host runs ranks at once.
constexpr std::size_t kMostDeparted = 256;

bool has_passed_last_window(const CaptureTrigger& trigger, LocalTime now) {
  const std::optional<LocalTime> end = trigger.finished_at();
  return end && now - *end > kGpuLag;
}

Role launched_helper(const RecordedProcess& process) {
  Role role = launched_role(process.traits());
  role.role = ProcessRole::kHelper;
  return role;
}

}  // namespace

ProcessTable::ProcessTable(pid_t command, LocalTime start, const WrapOptions& options,
                           collector::Listener& listener, CaptureSchedule& schedule,
                           transport::Sender& sender)
    : command_(command),
      start_(start),
      options_(options),
      listener_(listener),
      schedule_(schedule),
      sender_(sender) {
  processes_.emplace_back(command, std::vector<pid_t>(), options, start, sender);
  for (const collector::Conflict& conflict : listener.conflicts()) {
    tell_once(conflict.reason);
  }
}

std::vector<pid_t> ProcessTable::find_ancestors(pid_t pid) const {
  std::vector<pid_t> ancestors = ancestors_of(pid);
  if (pid == command_ || std::ranges::find(ancestors, command_) != ancestors.end()) {
    return ancestors;
  }
  // It has already ended, or been orphaned. Any process that came before it may have started it.
  ancestors.clear();
  for (const RecordedProcess& earlier : processes_) {
    if (!earlier.is_finished()) {
      ancestors.insert(ancestors.begin(), earlier.pid());
    }
  }
  return ancestors;
}

void ProcessTable::admit(LocalTime now) {
  for (std::unique_ptr<collector::TracedProcess>& rings : listener_.accept()) {
    auto known = std::ranges::find_if(processes_, [&](const RecordedProcess& process) {
      return process.pid() == rings->pid() && !process.is_finished();
    });
    if (known != processes_.end() && known->is_attached()) {
      known->finish(Ending{now, 0, EndKind::kReplaced});
      known = processes_.end();
    }
    if (known == processes_.end()) {
      known = processes_.emplace(known, rings->pid(), find_ancestors(rings->pid()), options_,
                                 start_, sender_);
    }
    known->attach(std::move(rings));
    has_newcomer_ = true;
  }
  for (const std::string& refusal : listener_.take_refusals()) {
    tell_once(refusal);
  }
}

void ProcessTable::collect(CaptureLevel level, LocalTime now) {
  admit(now);
  for (RecordedProcess& process : processes_) {
    if (process.is_finished()) {
      continue;
    }
    const bool is_over = has_passed_last_window(governing_trigger(process), now);
    process.set_level(is_over ? CaptureLevel::kOff : level, now);
    // The command's own ending comes from the supervisor, with its exact status.
    const auto ending = process.pid() == command_ ? std::nullopt : process.find_ending(now);
    if (ending) {
      process.finish(ending);
    } else {
      process.drain(!had_work_ && process.pid() == command_);
    }
  }
}

bool ProcessTable::is_laden() const {
  return std::ranges::any_of(processes_, [](const RecordedProcess& process) {
    return process.is_finished() || process.rows().event_count() >= kMaxChunkRows;
  });
}

void ProcessTable::place_rays_processes() {
  std::vector<const ProcessTraits*> all_traits;
  for (const RecordedProcess& process : processes_) {
    if (process.traits().is_rays) {
      all_traits.push_back(&process.traits());
    }
  }
  const std::vector<std::optional<Placement>> placements = ray_ranks_.place(all_traits);
  auto placement = placements.begin();
  for (RecordedProcess& process : processes_) {
    if (process.traits().is_rays) {
      process.place(*placement++, ray_ranks_.attempt());
    }
  }
}

void ProcessTable::assign_all_roles() {
  place_rays_processes();
  std::vector<const ProcessTraits*> all_traits;
  for (const RecordedProcess& process : processes_) {
    had_work_ = had_work_ || process.traits().activity != Activity::kIncidental;
    all_traits.push_back(&process.traits());
  }
  for (const ProcessTraits& traits : departed_) {
    all_traits.push_back(&traits);
  }
  const std::vector<std::optional<Role>> roles = assign_roles(all_traits);
  auto role = roles.begin();
  for (RecordedProcess& process : processes_) {
    if (const std::optional<Role>& assigned = *role++) {
      process.assume(*assigned);
    } else if (process.is_rank() && had_work_) {
      process.assume(launched_helper(process));
    }
  }
}

/// A job that does nothing that dprof traces still has CPU activity and counters to show.
void ProcessTable::stand_in_for_rank() {
  if (!departed_.empty() || std::ranges::any_of(processes_, &RecordedProcess::is_rank)) {
    return;
  }
  for (RecordedProcess& process : processes_) {
    if (!had_work_ && process.pid() == command_) {
      process.assume(launched_role(process.traits()));
    }
  }
}

const CaptureTrigger& ProcessTable::governing_trigger(const RecordedProcess& process) const {
  const std::optional<Role>& role = process.role();
  if (options_.capture.trigger != Trigger::kNone && role && !process.is_rank()) {
    for (const RecordedProcess& other : processes_) {
      const std::optional<Role>& other_role = other.role();
      if (other_role && other.is_rank() && other_role->rank == role->rank) {
        return other.trigger();
      }
    }
  }
  return process.trigger();
}

void ProcessTable::send(LocalTime now) {
  bool roles_may_change = std::exchange(has_newcomer_, false);
  for (RecordedProcess& process : processes_) {
    roles_may_change = process.study() || roles_may_change;
  }
  if (roles_may_change) {
    assign_all_roles();
  }

  if (options_.records_cpu() && now - start_ > kTimeToShowWork) {
    stand_in_for_rank();
  }

  bool has_timed_steps = false;
  for (RecordedProcess& process : processes_) {
    // Rather than hold ever more of a process that has yet to show what it is.
    if (!process.role() && process.rows().event_count() >= kMaxChunkRows) {
      process.assume(launched_helper(process));
    }
    for (const LocalInterval& step : process.watch(now)) {
      if (!has_timed_steps) {
        schedule_.note_step(step.length(), step.end);
      }
    }
    has_timed_steps = has_timed_steps || process.is_rank();
    gather_news(process);
  }
  for (RecordedProcess& process : processes_) {
    process.send(governing_trigger(process), now);
    if (process.is_finished() && process.is_rank()) {
      departed_.push_back(process.traits());
    }
  }
  processes_.remove_if([](const RecordedProcess& process) { return process.is_finished(); });
  while (departed_.size() > kMostDeparted) {
    departed_.pop_front();
  }
}

void ProcessTable::finish(int command_status, LocalTime now) {
  admit(now);
  for (RecordedProcess& process : processes_) {
    if (!process.is_finished()) {
      process.finish(process.pid() == command_ ? ending_of(command_status, now)
                                               : process.find_ending(now));
    }
    process.study();
  }
  assign_all_roles();

  stand_in_for_rank();
  send(now);
}

bool ProcessTable::is_past_last_window(LocalTime now) const {
  return had_window_ && std::ranges::all_of(processes_, [&](const RecordedProcess& process) {
           return !process.is_rank() || has_passed_last_window(process.trigger(), now);
         });
}

void ProcessTable::gather_news(const RecordedProcess& process) {
  if (!process.is_rank()) {
    return;
  }
  had_window_ = had_window_ || !process.trigger().windows().empty();
  const Batch& rows = process.rows();
  for (const SourceStatus& status : rows.sources) {
    if (!status.available) {
      tell_once(rows.strings[status.reason]);
    }
  }
  const std::string& step = process.trigger().step_name();
  if (!step.empty() && options_.capture.iteration_name.empty()) {
    tell_once(
        fmt::format("--iterations counts the range '{}'; --iteration NAME picks another", step));
  }
}

void ProcessTable::tell_once(const std::string& sentence) {
  if (told_.insert(sentence).second) {
    news_.push_back(sentence);
  }
}

}  // namespace dprof::launch
