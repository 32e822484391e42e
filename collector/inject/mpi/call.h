// One intercepted call of MPI, and the macro that exports a function.
//
// Every export takes twelve words, as many as any MPI function has, and passes all twelve on. Those
// beyond a function's own are never used. A handler names the leading ones as its parameters, and
// calls `forward` exactly once.
#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "collector/inject/api.h"
#include "collector/inject/mpi/ledger.h"
#include "collector/inject/mpi/symbols.h"

namespace dprof::inject::mpi {

using Words = std::array<Word, 12>;

enum class Manner : std::uint8_t {
  kBlocks,
  kReturns,  ///< At once, usually with a request.
  kPolls,    ///< At once, and may be called millions of times until it finds something.
  kSilent,   ///< Only keeps the ledger right, and is not recorded.
};

struct Export {
  const char* symbol;
  const char* name;
  Manner manner;
  Routes routes{};
  /// Where its profiling name was last called from, by a Fortran binding and by anything else.
  std::atomic<const void*> fortran_caller{};
  std::atomic<const void*> other_caller{};
};

class Call {
 public:
  Call(Export& exported, const void* caller, const Words& words);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Runs `handle` if this call is to be traced, and forwards the call if it did not.
  int run(bool by_profiling_name, void (*handle)(Call&));
  /// Returns whether MPI reported success.
  bool forward();

  Words& words() { return words_; }
  const char* name() const { return exported_.name; }
  bool blocks() const { return exported_.manner == Manner::kBlocks; }
  Ledger& ledger() const { return *ledger_; }
  const Library& library() const { return ledger_->library(); }
  const Abi& abi() const { return library().abi(); }

  /// Numbers the operation and records it, before the call is forwarded and may hang.
  void start(Operation& operation);
  void complete(const Operation& operation, const std::optional<Envelope>& envelope = {});
  /// Forwards a call that has started `operation`, which is then complete or held by `request`.
  void forward_with(Operation operation, Word request);
  /// A poll that does not say this found nothing.
  void found_something();

  /// Replaces MPI_STATUS_IGNORE, since a receive's status says what it got.
  void insist_on_status(Word& status, std::size_t count = 1);

 private:
  void begin();
  void end();
  std::int64_t end_time();

  Export& exported_;
  const void* caller_;
  Target target_;
  Words words_;
  Ledger* ledger_ = nullptr;
  bool is_outermost_;
  bool is_recorded_ = false;
  bool is_fruitless_;
  bool was_forwarded_ = false;
  int result_ = 0;
  std::uint64_t id_ = 0;
  std::int64_t start_ = 0;
  std::int64_t end_ = 0;
  std::array<Word, 6> few_statuses_;
  std::vector<Word> many_statuses_;
};

template <class... Parameters>
void apply_handler(Call& call, void (*handler)(Call&, Parameters...)) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    handler(call, call.words()[kIndex]...);
  }
  (std::index_sequence_for<Parameters...>());
}

/// The handler of a call of which only the time is recorded.
inline void just_time(Call& call) {
  call.forward();
}

}  // namespace dprof::inject::mpi

#define DPROF_MPI_EXPORT(function, name, manner, handler, by_profiling_name)                       \
  DPROF_EXPORT int function(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h,        \
                            Word i, Word j, Word k, Word l) {                                      \
    static constinit Export exported{#function, name, Manner::manner};                             \
    Call intercepted(exported, __builtin_return_address(0), {a, b, c, d, e, f, g, h, i, j, k, l}); \
    return intercepted.run(by_profiling_name, [](Call& call) { apply_handler(call, handler); });   \
  }

/// Fortran's bindings call the profiling names, so those are exported too.
#define DPROF_MPI(function, manner, handler)                    \
  DPROF_MPI_EXPORT(function, #function, manner, handler, false) \
  DPROF_MPI_EXPORT(P##function, #function, manner, handler, true)
