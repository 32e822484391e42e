// Preloaded by `-t osrt`: times the calls of the C library that can block, and records those that
// last longer than a threshold.
//
// Every such call takes at most six integers or pointers and returns one, so on x86-64 and Arm a
// single signature forwards them all, variadic or not. Nothing here is noexcept, since a cancelled
// thread unwinds through these frames.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "collector/inject/api.h"

namespace dprof::inject {
namespace {

using Word = std::intptr_t;
using OsFunction = Word (*)(Word, Word, Word, Word, Word, Word);

// A call that does not block, such as MPI's polling, takes a few microseconds.
constexpr std::int64_t kDefaultThresholdNs = 10'000;

// Until this library's constructor has run, nothing is long enough.
constinit std::atomic<std::int64_t> threshold_ns = std::numeric_limits<std::int64_t>::max();

struct OsCall {
  const char* symbol;
  const char* name;
  std::atomic<OsFunction> next = nullptr;
};

OsFunction resolve(OsCall& call) {
  OsFunction function = call.next.load(std::memory_order_relaxed);
  if (function == nullptr) [[unlikely]] {
    const int saved_errno = errno;
    void* address = nullptr;
#if defined(__x86_64__)
    // These also exist in an older form, with another layout, which dlsym may pick.
    const std::string_view symbol = call.symbol;
    if (symbol == "pthread_cond_wait" || symbol == "pthread_cond_timedwait") {
      address = dlvsym(RTLD_NEXT, call.symbol, "GLIBC_2.3.2");
    }
#endif
    address = address != nullptr ? address : dlsym(RTLD_NEXT, call.symbol);
    function = reinterpret_cast<OsFunction>(address);
    call.next.store(function, std::memory_order_relaxed);
    errno = saved_errno;
  }
  return function;
}

bool on_own_thread() {
  std::array<char, ring::kThreadNameBytes> name{};
  prctl(PR_GET_NAME, name.data());
  return std::string_view(name.data()) == "dprof";
}

Word timed(OsCall& call, Word a, Word b, Word c, Word d, Word e, Word f) {
  const OsFunction function = resolve(call);
  if (function == nullptr) [[unlikely]] {
    errno = ENOSYS;
    return -1;
  }
  const std::int64_t start = ring::now_ns();
  const Word result = function(a, b, c, d, e, f);
  const std::int64_t end = ring::now_ns();
  if (end - start >= threshold_ns.load(std::memory_order_relaxed)) {
    const int saved_errno = errno;
    if (dprof_level(ring::kOsSource) != ring::Level::kOff && !on_own_thread()) {
      dprof_range(ring::RangeClass::kOsCall, call.name, "", start, end);
    }
    errno = saved_errno;
  }
  return result;
}

// Each is (symbol, the name that it is recorded under).
#define DPROF_OS_CALLS(CALL)                           \
  CALL(read, read)                                     \
  CALL(__read_chk, read)                               \
  CALL(readv, readv)                                   \
  CALL(pread, pread)                                   \
  CALL(pread64, pread)                                 \
  CALL(__pread_chk, pread)                             \
  CALL(__pread64_chk, pread)                           \
  CALL(preadv, preadv)                                 \
  CALL(preadv64, preadv)                               \
  CALL(write, write)                                   \
  CALL(writev, writev)                                 \
  CALL(pwrite, pwrite)                                 \
  CALL(pwrite64, pwrite)                               \
  CALL(pwritev, pwritev)                               \
  CALL(pwritev64, pwritev)                             \
  CALL(open, open)                                     \
  CALL(open64, open)                                   \
  CALL(__open_2, open)                                 \
  CALL(__open64_2, open)                               \
  CALL(openat, openat)                                 \
  CALL(openat64, openat)                               \
  CALL(fopen, fopen)                                   \
  CALL(fopen64, fopen)                                 \
  CALL(fread, fread)                                   \
  CALL(__fread_chk, fread)                             \
  CALL(fgets, fgets)                                   \
  CALL(fwrite, fwrite)                                 \
  CALL(fclose, fclose)                                 \
  CALL(fsync, fsync)                                   \
  CALL(fdatasync, fdatasync)                           \
  CALL(msync, msync)                                   \
  CALL(flock, flock)                                   \
  CALL(ioctl, ioctl)                                   \
  CALL(poll, poll)                                     \
  CALL(__poll_chk, poll)                               \
  CALL(ppoll, ppoll)                                   \
  CALL(select, select)                                 \
  CALL(pselect, pselect)                               \
  CALL(epoll_wait, epoll_wait)                         \
  CALL(epoll_pwait, epoll_pwait)                       \
  CALL(accept, accept)                                 \
  CALL(accept4, accept4)                               \
  CALL(connect, connect)                               \
  CALL(recv, recv)                                     \
  CALL(recvfrom, recvfrom)                             \
  CALL(recvmsg, recvmsg)                               \
  CALL(send, send)                                     \
  CALL(sendto, sendto)                                 \
  CALL(sendmsg, sendmsg)                               \
  CALL(sleep, sleep)                                   \
  CALL(usleep, usleep)                                 \
  CALL(nanosleep, nanosleep)                           \
  CALL(clock_nanosleep, clock_nanosleep)               \
  CALL(waitpid, waitpid)                               \
  CALL(wait4, wait4)                                   \
  CALL(sem_wait, sem_wait)                             \
  CALL(sem_timedwait, sem_timedwait)                   \
  CALL(sem_clockwait, sem_clockwait)                   \
  CALL(pthread_join, pthread_join)                     \
  CALL(pthread_barrier_wait, pthread_barrier_wait)     \
  CALL(pthread_cond_wait, pthread_cond_wait)           \
  CALL(pthread_cond_timedwait, pthread_cond_timedwait) \
  CALL(pthread_cond_clockwait, pthread_cond_clockwait)

// The assembler name keeps each definition clear of the C library's own declaration.
#define DPROF_DEFINE_HOOK(symbol, name)                                                 \
  constinit OsCall call_##symbol{#symbol, #name};                                       \
  DPROF_EXPORT Word hook_##symbol(Word, Word, Word, Word, Word, Word) __asm__(#symbol); \
  Word hook_##symbol(Word a, Word b, Word c, Word d, Word e, Word f) {                  \
    return timed(call_##symbol, a, b, c, d, e, f);                                      \
  }
#define DPROF_RESOLVE_HOOK(symbol, name) resolve(call_##symbol);

constinit OsCall mutex_lock{"pthread_mutex_lock", "pthread_mutex_lock"};

}  // namespace

DPROF_OS_CALLS(DPROF_DEFINE_HOOK)

/// A free mutex is taken without a look at the clock. Allocators lock before dlsym can work.
DPROF_EXPORT int hook_mutex_lock(pthread_mutex_t* mutex) __asm__("pthread_mutex_lock");
int hook_mutex_lock(pthread_mutex_t* mutex) {
  const int result = pthread_mutex_trylock(mutex);
  if (result != EBUSY) {
    return result;
  }
  return static_cast<int>(timed(mutex_lock, reinterpret_cast<Word>(mutex), 0, 0, 0, 0, 0));
}

/// Resolving and attaching both allocate, so they are done here: a hook may be called in a signal
/// handler, or with the allocator's lock held.
[[gnu::constructor]] static void start_timing_os_calls() {
  DPROF_OS_CALLS(DPROF_RESOLVE_HOOK)
  resolve(mutex_lock);
  dlerror();  // An older C library lacks a few of them.
  dprof_level(ring::kOsSource);
  dprof_source("osrt", nullptr);
  const char* text = std::getenv("DPROF_OSRT_THRESHOLD_NS");
  threshold_ns = text != nullptr ? std::strtoll(text, nullptr, 10) : kDefaultThresholdNs;
}

}  // namespace dprof::inject
