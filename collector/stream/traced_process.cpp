#include "collector/stream/traced_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "collector/stream/correlations.h"
#include "collector/stream/nvtx_decoder.h"
#include "collector/stream/origin_decoder.h"
#include "collector/stream/process_decoder.h"
#include "trace/errors.h"
#include "trace/quality.h"

namespace dprof::collector {
namespace {

static_assert(static_cast<int>(ring::Level::kLight) == static_cast<int>(CaptureLevel::kLight));
static_assert(static_cast<int>(ring::Level::kFull) == static_cast<int>(CaptureLevel::kFull));

constexpr Nanos kHeartbeatPeriod = kSecond;

/// When a running process began, which tells it from a later one with its pid. Empty once it ended.
std::string birth_of(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  // The fields after the name, which may hold anything.
  std::istringstream stream(line.substr(line.rfind(')') + 1));
  std::array<std::string, 20> fields;
  for (std::string& field : fields) {
    stream >> field;
  }
  const std::string& state = fields[0];
  const std::string& threads = fields[17];
  // A process whose first thread has ended shows as a zombie while its others run.
  const bool ended = (state == "Z" || state == "X") && (threads == "0" || threads == "1");
  return ended ? "" : fields[19];
}

bool has_loaded(pid_t pid, std::string_view library) {
  std::ifstream maps(fmt::format("/proc/{}/maps", pid));
  for (std::string line; std::getline(maps, line);) {
    if (line.find(library) != std::string::npos) {
      return true;
    }
  }
  return false;
}

ring::Shared* map_shared(int memory) {
  struct stat status {};
  if (fstat(memory, &status) != 0 || status.st_size != sizeof(ring::Shared)) {
    throw InputError("its shared memory has the wrong size");
  }
  void* mapped = mmap(nullptr, sizeof(ring::Shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  if (mapped == MAP_FAILED) {
    throw InputError(fmt::format("cannot map its memory: {}", std::strerror(errno)));
  }
  return static_cast<ring::Shared*>(mapped);
}

}  // namespace

struct TracedProcess::State {
  pid_t pid;
  ring::Shared* shared;
  std::vector<Conflict> conflicts;  ///< Not yet written.
  std::string birth = birth_of(pid);
  ring::Reader reader{*shared};
  std::vector<std::unique_ptr<Decoder>> decoders = make_decoders(pid);
  LocalTime next_heartbeat = LocalTime::min();
  Correlations correlations{};

  template <class Kind>
  Kind& decoder(ring::Family family) const {
    return static_cast<Kind&>(*decoders[static_cast<std::size_t>(family)]);
  }

  void read(LocalTime cut, Batch& batch) {
    std::int64_t damage = 0;
    correlations.mark(batch);
    auto& process = decoder<ProcessDecoder>(ring::Family::kProcess);
    auto& origins = decoder<OriginDecoder>(ring::Family::kOrigin);
    origins.mark(batch);
    reader.read([&](ThreadId thread, std::string_view name) { process.see(thread, name, batch); },
                [&](const ring::Record& record) {
                  if (const std::size_t family = record.type >> 8; family < decoders.size()) {
                    decoders[family]->decode(record, batch);
                    origins.observe(record);
                  } else {
                    ++damage;
                  }
                });
    for (const auto& each : decoders) {
      each->settle(cut, batch);
    }
    correlations.widen(batch);
    origins.annotate(batch);
    if (const auto lost = static_cast<std::int64_t>(shared->lost_events.exchange(0)); lost > 0) {
      batch.add_quality(kLostEvents, lost);
    }
    if (damage += static_cast<std::int64_t>(reader.take_damage()); damage > 0) {
      batch.add_quality("ring_damage", damage);
    }
  }

  void list_open(LocalTime now, Batch& batch) {
    for (const auto& each : decoders) {
      each->list_open(now, batch);
    }
    // A process that never loads CUDA has lost nothing to another CUDA profiler.
    std::erase_if(conflicts, [&](const Conflict& conflict) {
      const bool matters = conflict.source != "cuda" || has_loaded(pid, "/libcuda.so");
      if (matters) {
        batch.add_source(conflict.source, false, conflict.reason);
      }
      return matters;
    });
  }
};

TracedProcess::TracedProcess(pid_t pid, int memory, std::string_view variables,
                             std::vector<Conflict> conflicts)
    : state_(new State{pid, map_shared(memory), std::move(conflicts)}) {
  state_->decoder<ProcessDecoder>(ring::Family::kProcess).set_variables(variables);
}

TracedProcess::~TracedProcess() {
  // A process that outlives its wrapper stops paying for records that nobody will read.
  set_level(CaptureLevel::kOff);
  munmap(state_->shared, sizeof(ring::Shared));
}

pid_t TracedProcess::pid() const {
  return state_->pid;
}

bool TracedProcess::alive() const {
  return !state_->birth.empty() && birth_of(state_->pid) == state_->birth;
}

bool TracedProcess::exited() const {
  return state_->shared->exited.load();
}

std::optional<std::string> TracedProcess::variable(std::string_view name) const {
  return state_->decoder<ProcessDecoder>(ring::Family::kProcess).variable(name);
}

void TracedProcess::set_level(CaptureLevel level) {
  state_->shared->level.store(static_cast<ring::Level>(level));
  ring::wake(*state_->shared);
}

std::optional<LocalTime> TracedProcess::gpu_recorded_since() const {
  const std::int64_t since = state_->shared->gpu_since.load();
  return since == ring::kGpuOff ? std::nullopt : std::optional(LocalTime{since});
}

void TracedProcess::drain(Batch& batch) {
  const LocalTime now{ring::now_ns()};
  state_->read(now, batch);
  if (now >= state_->next_heartbeat && alive()) {
    state_->next_heartbeat = now + kHeartbeatPeriod;
    state_->list_open(now, batch);
    batch.heartbeats.push_back({now});
  }
}

void TracedProcess::finish(Batch& batch) {
  state_->read(LocalTime::max(), batch);
  state_->list_open({ring::now_ns()}, batch);
}

ring::PythonThreads TracedProcess::python_threads() const {
  return state_->shared->python_threads;
}

std::vector<OpenNvtxRange> TracedProcess::open_nvtx_ranges() const {
  return state_->decoder<NvtxDecoder>(ring::Family::kNvtx).open_ranges();
}

}  // namespace dprof::collector
