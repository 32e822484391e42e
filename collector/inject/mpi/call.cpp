#include "collector/inject/mpi/call.h"

#include <unwind.h>

#include <cstdlib>
#include <new>
#include <tuple>

namespace dprof::inject::mpi {
namespace {

/// Polls that follow each other this closely are one wait: nothing was computed between them.
constexpr std::int64_t kLongestPollGapNs = 2'000;
/// A wait by polling that found nothing is recorded only from this length on.
constexpr std::int64_t kShortestFruitlessWaitNs = 100'000;
/// MPI_ERR_OTHER in one ABI and an error in every other, for a program that has no MPI at all.
constexpr int kNoSuchFunction = 16;

enum class Stage { kWaiting, kOpening, kTracing, kOff };

/// The fruitless polls that this thread made last.
struct Polling {
  const char* name = nullptr;
  std::int64_t start = 0;
  std::int64_t end = 0;
};

constinit std::atomic<Stage> stage{Stage::kWaiting};
/// Never destroyed: MPI is often finalised from an exit handler.
constinit Ledger* the_ledger = nullptr;
constinit std::atomic<std::uint64_t> calls{0};
/// MPI calls itself, and so may another tool; only the application's own call counts.
constinit thread_local bool is_in_call = false;
constinit thread_local Polling polling;

bool is_asked_for() {
  const char* settings = std::getenv(ring::kSettingsVariable);
  return settings != nullptr &&
         (ring::Settings::unpack(std::strtoull(settings, nullptr, 10)).sources &
          ring::kMpiSource) != 0;
}

Stage open_library() {
  if (!is_asked_for()) {
    return Stage::kOff;
  }
  Library library;
  switch (library.open()) {
    case Library::Readiness::kNotInitialised:
      return Stage::kWaiting;
    case Library::Readiness::kUnknownAbi:
      dprof_source("mpi",
                   "MPI was not traced: the program's library has neither Open MPI's binary "
                   "interface nor MPICH's");
      return Stage::kOff;
    case Library::Readiness::kReady:
      break;
  }
  the_ledger = new Ledger(library);
  dprof_source("mpi", nullptr);
  return Stage::kTracing;
}

/// Also picks up a library that was initialised unseen, as by a tool.
Ledger* current_ledger() {
  if (Stage expected = Stage::kWaiting;
      stage.load() == expected && stage.compare_exchange_strong(expected, Stage::kOpening)) {
    stage.store(open_library());
  }
  return stage.load() == Stage::kTracing ? the_ledger : nullptr;
}

/// Other callers of the profiling names are MPI itself, and tools that mean to go unseen.
bool is_from_fortran(Export& exported, const void* caller) {
  if (caller != exported.fortran_caller && caller != exported.other_caller) {
    (is_in_fortran_binding(caller) ? exported.fortran_caller : exported.other_caller) = caller;
  }
  return caller == exported.fortran_caller;
}

void write_polling() {
  if (polling.name != nullptr && polling.end - polling.start >= kShortestFruitlessWaitNs) {
    write_record(ring::MpiCallRecord{polling.start, polling.end, ++calls}, ring::Weight::kEvent,
                 polling.name);
  }
  polling = {};
}

/// This library's copy of the unwinder sets itself up only when it starts an unwind. Until then it
/// would abort on the application's exception or cancellation passing through.
[[gnu::constructor]] void prepare_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

void finalise(Call& call) {
  call.forward();
  stage.store(Stage::kOff);
}

}  // namespace

Call::Call(Export& exported, const void* caller, const Words& words)
    : exported_(exported),
      caller_(caller),
      target_(exported.routes.find(exported.symbol, caller)),
      words_(words),
      is_outermost_(!std::exchange(is_in_call, true)),
      is_fruitless_(exported.manner == Manner::kPolls) {}

Call::~Call() {
  is_in_call = !is_outermost_;
}

int Call::run(bool by_profiling_name, void (*handle)(Call&)) {
  const bool is_applications = is_outermost_ && target_.identity != nullptr &&
                               (!by_profiling_name || is_from_fortran(exported_, caller_));
  try {
    ledger_ = is_applications ? current_ledger() : nullptr;
    if (ledger_ != nullptr && target_.identity == library().identity()) {
      begin();
      handle(*this);
      end();
    } else if (ledger_ == nullptr && is_applications &&
               std::string_view(name()).starts_with("MPI_Init")) {
      start_ = ring::now_ns();
      forward();
      is_recorded_ =
          current_ledger() != nullptr && dprof_level(ring::kMpiSource) != ring::Level::kOff;
      id_ = ++calls;
      end();
    }
  } catch (const std::bad_alloc&) {
    stage.store(Stage::kOff);
    dprof_source("mpi", "MPI was traced only until the process ran out of memory");
  }
  if (!was_forwarded_) {
    forward();
  }
  return result_;
}

bool Call::forward() {
  void* next = target_.function;
  using Function = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
  was_forwarded_ = true;
  result_ =
      next != nullptr ? std::apply(reinterpret_cast<Function>(next), words_) : kNoSuchFunction;
  return result_ == 0;
}

void Call::begin() {
  is_recorded_ =
      dprof_level(ring::kMpiSource) != ring::Level::kOff && exported_.manner != Manner::kSilent;
  start_ = ring::now_ns();
  if (is_fruitless_ && polling.name != nullptr && start_ - polling.end < kLongestPollGapNs) {
    start_ = polling.start;
    polling = {};
  } else {
    write_polling();
  }
  if (!is_fruitless_) {
    id_ = ++calls;
  }
  if (is_recorded_ && blocks()) {
    write_record(ring::MpiEnterRecord{start_}, ring::Weight::kDetail, name());
  }
}

void Call::found_something() {
  if (std::exchange(is_fruitless_, false)) {
    id_ = ++calls;
  }
}

std::int64_t Call::end_time() {
  end_ = end_ != 0 ? end_ : ring::now_ns();
  return end_;
}

void Call::end() {
  if (is_recorded_ && is_fruitless_) {
    polling = {name(), start_, end_time()};
  } else if (is_recorded_) {
    write_record(ring::MpiCallRecord{start_, end_time(), id_}, ring::Weight::kEvent, name());
  }
}

void Call::start(Operation& operation) {
  ledger_->start(operation);
  operation.record.time = start_;
  operation.record.call = id_;
  operation.is_recorded = is_recorded_;
  if (is_recorded_) {
    write_record(operation.record);
  }
}

void Call::complete(const Operation& operation, const std::optional<Envelope>& envelope) {
  ring::MpiCompletionRecord completion = ledger_->complete(operation, envelope);
  // Even if the capture has ended meanwhile, or the operation would read as a hang.
  if (operation.is_recorded) {
    is_recorded_ = true;
    completion.time = end_time();
    completion.call = id_;
    write_record(completion);
  }
}

void Call::forward_with(Operation operation, Word request) {
  if (forward() && !blocks()) {
    ledger_->hold(abi().handle_at(request), std::move(operation));
  } else {
    complete(operation);
  }
}

void Call::insist_on_status(Word& status, std::size_t count) {
  if (status != abi().ignored_status) {
    return;
  }
  if (count * abi().status_bytes <= sizeof few_statuses_) {
    status = as_word(few_statuses_.data());
  } else {
    many_statuses_.resize(count * abi().status_bytes / sizeof(Word) + 1);
    status = as_word(many_statuses_.data());
  }
}

DPROF_MPI(MPI_Init, kBlocks, just_time)
DPROF_MPI(MPI_Init_thread, kBlocks, just_time)
DPROF_MPI(MPI_Finalize, kBlocks, finalise)

}  // namespace dprof::inject::mpi
