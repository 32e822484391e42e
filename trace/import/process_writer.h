// Takes one imported process's events in any order and hands them to the RunBuilder in bounded
// batches. It keeps back only what must be joined at the end: communication and synchronisation.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "trace/import/json_scanner.h"
#include "trace/import/operation_links.h"
#include "trace/import/origin_links.h"
#include "trace/run.h"

namespace dprof::import {

/// September 2001. An earlier time counts from a base that its file states, and not from 1970.
constexpr Nanos kEarliestEpochTimeNs = 1'000'000'000 * kSecond;

class ProcessWriter {
 public:
  enum class NameUse : std::uint8_t { kRange, kCall, kKernel };

  /// A name in the current batch, with what it means for its use.
  struct Name {
    StringId id;
    CudaCallKind call_kind = CudaCallKind::kOther;
    bool communicates = false;
    bool repaired = false;
  };

  /// `file` names the input in warnings.
  ProcessWriter(RunBuilder& builder, ProcessId process, std::string file);

  /// The name that the importer knows by `key`, valid until the next event is added. Names repeat,
  /// so `decode()`, which gives its DecodedString, is called about once a batch.
  template <class Decode>
  Name name(NameUse use, std::uint64_t key, Decode decode) {
    auto& known = names_[static_cast<std::size_t>(use)];
    const auto found = known.find(key);
    return found != known.end() ? found->second : (known[key] = learn(use, decode()));
  }
  /// For any other text of the next event.
  StringId intern(std::string_view text) { return batch_.strings.intern(text); }

  const std::string& text(StringId name) const { return batch_.strings[name]; }

  /// A module or an operator that `range` stands for. NVTX ranges are understood without this.
  void add_scope(const Range& range, const Scope& scope) {
    origins_.add({range.start, range.end}, range.thread, scope);
  }
  void add(Kernel kernel, const Name& name, std::optional<Operation> described = {});
  void add(const MemoryOp& operation);
  void add(const MemoryReading& reading);
  void add(const CudaCall& call);
  void add(const Range& range);
  void add(const MpiCall& call);
  void add(const Operation& operation);
  void add(const Completion& completion);
  /// What one of Gloo's ranges says: its function, its thread and perhaps its size.
  void add_gloo(LocalInterval interval, Operation operation);
  void add(const Request& request) { requests_.push_back(request); }
  /// Takes its time from its call. Dropped if that only queries, as cudaEventQuery does.
  void add(const Sync& sync) { syncs_.push_back(sync); }
  void count_untimed() { untimed_ += 1; }

  /// Written last. Also holds the texts of requests.
  Batch& facts() { return facts_; }
  std::size_t event_count() const { return written_ + batch_events_ + held_kernels_.size(); }

  /// Writes the communication kernels, and returns their operations for the caller to `add`.
  std::vector<Operation> link_operations(std::optional<int> rank);
  /// `whole` is false for a file that was cut off. `base_ns` is added to every time.
  void finish(bool whole, Nanos base_ns);

 private:
  Name learn(NameUse use, const DecodedString& decoded);
  template <class Row>
  void push(std::vector<Row>& rows, const Row& row);
  void settle_middle();
  template <class Row>
  bool is_timed(const Row& row) const;
  void flush();
  void forget_calls_without_memory_op();
  std::unordered_map<Correlation, CallSite> awaited_calls() const;
  void write_syncs(const std::unordered_map<Correlation, CallSite>& calls);

  RunBuilder& builder_;
  ProcessId process_;
  std::string file_;
  Batch batch_;
  Batch facts_;
  std::unordered_map<std::uint64_t, Name> names_[3];
  std::size_t batch_events_ = 0;
  std::size_t batch_text_bytes_ = 0;
  std::size_t written_ = 0;
  std::int64_t untimed_ = 0;
  std::uint64_t gloo_operations_ = 0;
  std::optional<LocalTime> middle_;  ///< A typical time of the latest events.
  LocalTime latest_;

  std::deque<CallSite> call_sites_;
  std::vector<Correlation> memory_op_correlations_;
  std::vector<CommunicationKernel> held_kernels_;
  std::vector<Request> requests_;
  std::deque<Sync> syncs_;
  OriginLinks origins_;
};

}  // namespace dprof::import
