// What the interposer remembers between calls: communicators, and requests that are in flight.
// Thread-safe. Its lock is never held during a call of MPI.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "collector/inject/mpi/abi.h"
#include "collector/inject/mpi/numbering.h"

namespace dprof::inject::mpi {

struct Communicator {
  std::uint64_t id = 0;  ///< 0 for one whose operations are not recorded.
  std::uint64_t members_hash = 0;
  int size = 0;
  int position = 0;
  Numbering numbering;
  /// How many it has had with each set of members.
  std::map<std::uint64_t, std::uint64_t> children;
};

/// An operation that is described, or has started. It keeps a freed communicator's numbering alive.
struct Operation {
  std::shared_ptr<Communicator> communicator;
  ring::MpiOperationRecord record;
  bool is_recorded = false;
};

class Ledger {
 public:
  /// Declares MPI_COMM_WORLD.
  explicit Ledger(const Library& library);

  const Library& library() const { return library_; }

  /// Null for a null handle or an intercommunicator.
  std::shared_ptr<Communicator> communicator(Word handle);
  /// All members name it alike: by its parent, its members, and how many such came before it.
  void note_created(Word parent, Word handle, const char* maker);
  /// For MPI_Comm_idup, whose result may not be asked anything yet.
  void note_duplicate(Word parent, Word handle, const char* maker);
  void note_freed(Word handle);

  /// Gives it an id and its numbers.
  void start(Operation& operation);
  /// `envelope` is what a receive got, if that is known.
  ring::MpiCompletionRecord complete(const Operation& operation,
                                     const std::optional<Envelope>& envelope);

  void hold(Word request, Operation operation);
  std::optional<Operation> release(Word request);

  void note_persistent(Word request, Operation operation);
  std::optional<Operation> persistent(Word request);
  void forget_persistent(Word request);

 private:
  std::shared_ptr<Communicator> declare(Communicator& parent, Word handle, const char* name);
  void enter(Communicator& parent, Word handle, const std::shared_ptr<Communicator>& child,
             const char* name);

  Library library_;
  std::mutex mutex_;
  /// Stands in as the parent of MPI_COMM_WORLD, and of those whose making was not seen.
  Communicator origin_;
  std::unordered_map<Word, std::shared_ptr<Communicator>> communicators_;
  /// Oldest first, since sends that complete at once may all be given the same handle.
  std::multimap<Word, Operation> held_;
  std::unordered_map<Word, Operation> persistent_;
  std::uint64_t operations_ = 0;
  bool has_overflowed_ = false;
};

}  // namespace dprof::inject::mpi
