#include "collector/inject/session.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>
#include <new>
#include <span>

namespace dprof::inject {
namespace {

enum class Stage { kUntried, kAttaching, kSettled };

/// Another thread's attempt to attach takes some ten system calls. Past this it must have been
/// stopped, and the waiting thread's event is given up.
constexpr std::int64_t kAttachWaitNs = 200'000'000;
constexpr std::uint64_t kUnread = ~std::uint64_t{0};

constinit std::atomic<Stage> stage{Stage::kUntried};
constinit std::atomic<std::uint64_t> packed_settings{kUnread};
/// How many of the blocks for events this process has mapped.
constinit std::size_t mapped_event_blocks = ring::kEventBlocks;
constinit thread_local bool attaching_here = false;
constinit ring::PythonThreads python_threads;
pthread_key_t thread_end_key;
bool has_thread_end_key = false;

constexpr std::array<std::string_view, 11> kLauncherPrefixes = {
    "RANK=", "WORLD_SIZE=", "LOCAL_RANK=", "LOCAL_WORLD_SIZE=", "GROUP_RANK=", "TORCHELASTIC_R",
    "PMI_",  "PMIX_RANK=",  "MPI_LOCAL",   "OMPI_COMM_WORLD_",  "SLURM_"};

/// Long values are lists of nodes and the like, which name no rank.
constexpr std::size_t kMaxVariableBytes = 96;

std::size_t copy_launcher_variables(ring::LauncherVariables& into) {
  std::size_t used = 0;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const bool wanted = std::any_of(kLauncherPrefixes.begin(), kLauncherPrefixes.end(),
                                    [text](auto prefix) { return text.starts_with(prefix); });
    if (wanted && text.size() < kMaxVariableBytes && used + text.size() < into.size()) {
      std::memcpy(&into[used], text.data(), text.size() + 1);
      used += text.size() + 1;
    }
  }
  return used;
}

/// Made as system calls: the C library's are cancellation points, and may be hooked.
int connect_to_wrapper(const char* name) {
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (connection < 0) {
    return -1;
  }
  const ring::SocketAddress address(name);
  ucred owner{};
  socklen_t length = sizeof(owner);
  if (syscall(SYS_connect, connection, address.get(), address.length) == 0 &&
      getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &owner, &length) == 0 &&
      owner.uid == geteuid()) {
    return connection;
  }
  syscall(SYS_close, connection);
  return -1;
}

/// The stretches of the memory that this process has mapped: the header with the first blocks for
/// events, and the first blocks for facts, in the same proportion.
std::array<std::span<char>, 2> mapped_parts(ring::Shared* shared) {
  const std::size_t fact_blocks =
      mapped_event_blocks * (ring::kBlocks - ring::kEventBlocks) / ring::kEventBlocks;
  auto* blocks = reinterpret_cast<char*>(shared->blocks.data());
  return {{{reinterpret_cast<char*>(shared), blocks + mapped_event_blocks * ring::kBlockBytes},
           {blocks + ring::kEventBlocks * ring::kBlockBytes, fact_blocks * ring::kBlockBytes}}};
}

/// Under `ulimit -v`, whatever is mapped here is taken from the application. So only a small share
/// is kept. The other blocks are marked as claimed, and no writer touches them.
void shrink_to_address_limit(ring::Shared* shared) {
  constexpr rlim_t kShareOfLimit = 32;
  constexpr rlim_t kFewestBlocks = 30;
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  mapped_event_blocks = std::clamp<rlim_t>(limit.rlim_cur / kShareOfLimit / ring::kBlockBytes,
                                           kFewestBlocks, ring::kEventBlocks);
  const auto [events, facts] = mapped_parts(shared);
  const auto give_up = [shared](char* first, const void* end) {
    for (auto* block = reinterpret_cast<ring::Block*>(first); block != end; ++block) {
      const std::size_t index = block - shared->blocks.data();
      shared->claimed[index / ring::kBlocksPerWord] |= std::uint64_t{1}
                                                       << index % ring::kBlocksPerWord;
    }
    // Where pages are larger than the blocks' alignment this fails, and the memory stays mapped.
    munmap(first, static_cast<const char*>(end) - first);
  };
  give_up(std::to_address(events.end()), facts.data());
  give_up(std::to_address(facts.end()), shared + 1);
}

ring::Shared* map_memory(int memory) {
  // Growing a file past this limit would raise SIGXFSZ in the application.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(ring::Shared) ||
      ftruncate(memory, sizeof(ring::Shared)) != 0) {
    return nullptr;
  }
  fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK);
  void* mapped = mmap(nullptr, sizeof(ring::Shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  if (mapped == MAP_FAILED) {
    return nullptr;
  }
  madvise(mapped, sizeof(ring::Shared), MADV_DONTDUMP);
  auto* shared = static_cast<ring::Shared*>(mapped);
  shared->level.store(settings().level);
  shared->python_threads = python_threads;
  return shared;
}

bool send_hello(int connection, int memory) {
  // Not on the stack, which may be a small one. Only one thread at a time attaches.
  alignas(ring::HelloMessage) static std::array<char, sizeof(ring::HelloMessage)> storage;
  auto& message = *new (storage.data()) ring::HelloMessage;
  copy_launcher_variables(message.hello.variables);
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(sizeof(memory));
  std::memcpy(CMSG_DATA(control), &memory, sizeof(memory));
  return syscall(SYS_sendmsg, connection, &message.header, MSG_NOSIGNAL) > 0;
}

/// Leaves no descriptor open, so the application may close or count its own as it likes.
ring::Shared* share_memory() {
  const char* name = std::getenv(ring::kSocketVariable);
  const int connection = name != nullptr ? connect_to_wrapper(name) : -1;
  if (connection < 0) {
    return nullptr;
  }
  const int memory = memfd_create("dprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  ring::Shared* shared = memory >= 0 ? map_memory(memory) : nullptr;
  if (shared != nullptr && !send_hello(connection, memory)) {
    munmap(shared, sizeof(ring::Shared));
    shared = nullptr;
  }
  if (shared != nullptr) {
    shrink_to_address_limit(shared);
  }
  if (memory >= 0) {
    syscall(SYS_close, memory);
  }
  syscall(SYS_close, connection);
  return shared;
}

void on_thread_end(void* /*unused*/) {
  this_thread_ring.registered = false;
  this_thread_ring.writer.seal();
}

/// The child must not write to its parent's stream. It attaches afresh if it ever records.
void on_fork_in_child() {
  if (ring::Shared* inherited = detail::attached.exchange(nullptr)) {
    // Replaced rather than unmapped, in case a signal handler forked in the middle of a write.
    for (const std::span<char> part : mapped_parts(inherited)) {
      (void)mmap(part.data(), part.size(), PROT_READ | PROT_WRITE,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
  }
  if (!this_thread_ring.writing) {
    this_thread_ring.writer = {};
  }
  stage.store(Stage::kUntried);
}

[[gnu::destructor]] void on_process_exit() {
  if (ring::Shared* memory = detail::attached.load()) {
    memory->exited.store(true);
  }
}

void install_handlers() {
  static bool installed = false;
  if (!installed) {
    installed = true;
    has_thread_end_key = pthread_key_create(&thread_end_key, on_thread_end) == 0;
    pthread_atfork(nullptr, nullptr, on_fork_in_child);
  }
}

/// Writes a record whose tail is two texts.
template <class Record>
void emit_with_texts(const Record& record, ring::Weight weight, const char* first,
                     const char* second) {
  constexpr std::size_t kTextBytes = 400;
  std::array<char, 2 * kTextBytes + 1> tail;
  const std::size_t first_bytes = strnlen(first, kTextBytes);
  const std::size_t second_bytes = strnlen(second, kTextBytes);
  std::memcpy(tail.data(), first, first_bytes);
  tail[first_bytes] = '\0';
  std::memcpy(&tail[first_bytes + 1], second, second_bytes);
  emit(record, weight, {tail.data(), first_bytes + 1 + second_bytes});
}

}  // namespace

ring::Shared* detail::attach() noexcept {
  if (stage.load() == Stage::kSettled || attaching_here) {
    return attached.load();
  }
  const int saved_errno = errno;
  attaching_here = true;
  if (Stage expected = Stage::kUntried;
      stage.compare_exchange_strong(expected, Stage::kAttaching)) {
    install_handlers();
    attached.store(share_memory());
    stage.store(Stage::kSettled);
  }
  const std::int64_t deadline = ring::now_ns() + kAttachWaitNs;
  while (stage.load() == Stage::kAttaching && ring::now_ns() < deadline) {
    syscall(SYS_sched_yield);
  }
  attaching_here = false;
  errno = saved_errno;
  return attached.load();
}

void detail::register_thread(ThreadRing& thread) noexcept {
  thread.registered = true;
  if (has_thread_end_key) {
    pthread_setspecific(thread_end_key, &thread);
  }
}

ring::Settings settings() noexcept {
  std::uint64_t packed = packed_settings.load(std::memory_order_relaxed);
  if (packed == kUnread) [[unlikely]] {
    const int saved_errno = errno;
    const char* text = std::getenv(ring::kSettingsVariable);
    packed = text != nullptr ? std::strtoull(text, nullptr, 10) : 0;
    packed_settings.store(packed, std::memory_order_relaxed);
    errno = saved_errno;
  }
  return ring::Settings::unpack(packed);
}

void send_launcher_variables() {
  ring::LauncherVariables variables;
  const std::size_t bytes = copy_launcher_variables(variables);
  emit(ring::VariablesRecord{}, ring::Weight::kDetail, {variables.data(), bytes});
}

}  // namespace dprof::inject

using dprof::inject::emit_with_texts;
using dprof::ring::Weight;

dprof::ring::Level dprof_level(dprof::ring::Source source) noexcept {
  const bool traced = (dprof::inject::settings().sources & source) != 0;
  return traced ? dprof::inject::level() : dprof::ring::Level::kOff;
}

bool dprof_write(std::uint16_t type, const void* fixed, std::size_t fixed_bytes, const void* tail,
                 std::size_t tail_bytes, Weight weight) noexcept {
  return fixed_bytes <= dprof::ring::kMaxRecordBytes &&
         dprof::inject::emit_bytes(type, {static_cast<const char*>(fixed), fixed_bytes},
                                   {static_cast<const char*>(tail), tail_bytes}, weight);
}

void dprof_range(dprof::ring::RangeClass kind, const char* name, const char* domain,
                 std::int64_t start, std::int64_t end) noexcept {
  emit_with_texts(dprof::ring::RangeRecord{start, end, kind}, Weight::kEvent, name, domain);
}

void dprof_python_thread(std::size_t index, const dprof::ring::PythonThread* thread) noexcept {
  auto& threads = dprof::inject::python_threads;
  for (std::size_t each = index; each < threads.size(); ++each) {
    threads[each] = each == index ? *thread : dprof::ring::PythonThread{};
  }
  if (dprof::ring::Shared* memory = dprof::inject::detail::attached.load()) {
    memory->python_threads = threads;
  }
}

void dprof_count(const char* counter, std::int64_t count, const char* detail) noexcept {
  emit_with_texts(dprof::ring::CountRecord{count}, Weight::kFact, counter, detail);
}

void dprof_source(const char* source, const char* reason) noexcept {
  emit_with_texts(dprof::ring::SourceRecord{reason == nullptr}, Weight::kFact, source,
                  reason != nullptr ? reason : "");
}
