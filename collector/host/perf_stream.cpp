#include "collector/host/perf_stream.h"

#include <asm/perf_regs.h>
#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <system_error>

#include "collector/host/system.h"
#include "transport/this_host.h"

namespace dprof::collector {
namespace {

// Most code has no frame pointers, so a copy of the stack is unwound. This much reaches from an
// operator of PyTorch well into the Python that called it.
constexpr std::uint32_t kStackCopyBytes = 32 << 10;
constexpr std::size_t kSmallestBufferBytes = 256 << 10;

// Call-frame information may use any general register. The kernel writes the chosen ones in the
// order of its own numbers; these are their DWARF numbers in that order.
#if defined(__aarch64__)
constexpr std::uint64_t kRegisterMask = (1ULL << (PERF_REG_ARM64_PC + 1)) - 1;
constexpr std::array kRegisters{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};
#else
constexpr std::uint64_t kRegisterMask =
    ((1ULL << (PERF_REG_X86_IP + 1)) - 1) | (0xffULL << PERF_REG_X86_R8);
constexpr std::array kRegisters{0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
#endif

Unavailable perf_refusal(int error) {
  const std::string reason =
      fmt::format("perf_event_open failed: {}", std::generic_category().message(error));
  const std::string level = read_kernel_file("/proc/sys/kernel/perf_event_paranoid").value_or("");
  if (error == EACCES && parse_unsigned(level) > 2U) {
    return Unavailable(reason,
                       fmt::format("ask for kernel.perf_event_paranoid=2; it is {}", level));
  }
  if (error == EACCES || error == EPERM) {
    return Unavailable(reason, "in a container, allow that system call or add CAP_PERFMON");
  }
  return Unavailable(reason);
}

int open_perf_event(pid_t thread, const CpuOptions& options) {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_DUMMY;
  event.sample_type = PERF_SAMPLE_TIME;
  event.sample_id_all = 1;
  event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC_RAW;
  event.exclude_hv = 1;
  event.task = 1;
  event.context_switch = options.thread_states ? 1 : 0;
  if (options.stacks) {
    event.config = PERF_COUNT_SW_TASK_CLOCK;
    event.sample_period = kSecond / options.frequency_hz;
    event.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    event.sample_regs_user = kRegisterMask;
    event.sample_stack_user = kStackCopyBytes;
    event.mmap = 1;
  }
  const auto open_event = [&] {
    return static_cast<int>(
        syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
  };
  // Time in system calls is sampled too, where that is allowed.
  int descriptor = open_event();
  if (descriptor < 0) {
    event.exclude_kernel = 1;
    descriptor = open_event();
  }
  if (descriptor < 0 && errno == ESRCH) {
    throw ThreadEnded();
  }
  if (descriptor < 0) {
    throw perf_refusal(errno);
  }
  return descriptor;
}

std::uint64_t take_word(std::string_view& bytes) {
  std::uint64_t word = 0;
  const std::size_t size = std::min(sizeof word, bytes.size());
  std::memcpy(&word, bytes.data(), size);
  bytes.remove_prefix(size);
  return word;
}

std::optional<PerfRecord> decode_sample(std::string_view body) {
  PerfRecord record{.time = {static_cast<Nanos>(take_word(body))}};
  if (take_word(body) != PERF_SAMPLE_REGS_ABI_64) {
    return std::nullopt;
  }
  for (const int number : kRegisters) {
    record.stack.registers[number] = take_word(body);
  }
  const std::uint64_t reserved = take_word(body);
  const std::string_view copy = body.substr(0, reserved);
  body.remove_prefix(copy.size());
  record.stack.bytes = copy.substr(0, take_word(body));
  return record;
}

std::optional<PerfRecord> decode_perf_record(const perf_event_header& header,
                                             std::string_view body) {
  if (header.type == PERF_RECORD_SAMPLE) {
    return decode_sample(body);
  }
  std::string_view trailer = body.substr(body.size() - sizeof(std::uint64_t));
  PerfRecord record{.time = {static_cast<Nanos>(take_word(trailer))}};
  if (header.type == PERF_RECORD_SWITCH) {
    const bool out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
    const bool preempted = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
    const PerfRecord::Kind leaving = preempted ? PerfRecord::kPreempted : PerfRecord::kBlocked;
    record.kind = out ? leaving : PerfRecord::kSwitchedIn;
  } else if (header.type == PERF_RECORD_MMAP) {
    record.kind = PerfRecord::kCodeMapped;
  } else if (header.type == PERF_RECORD_EXIT) {
    record.kind = PerfRecord::kExited;
  } else if (header.type == PERF_RECORD_LOST) {
    record.kind = PerfRecord::kLost;
    take_word(body);
    record.lost = static_cast<std::int64_t>(take_word(body));
  } else {
    return std::nullopt;
  }
  return record;
}

}  // namespace

PerfStream::PerfStream(pid_t thread, const CpuOptions& options, std::size_t buffer_bytes)
    : event_(open_perf_event(thread, options)),
      data_bytes_(std::max(buffer_bytes, kSmallestBufferBytes)),
      // perf stamps its records with the machine's clock, whatever the time namespace.
      clock_offset_ns_(transport::time_namespace_offset()) {
  for (; data_bytes_ >= kSmallestBufferBytes; data_bytes_ /= 2) {
    mapping_ = mmap(nullptr, getpagesize() + data_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED,
                    event_.get(), 0);
    if (mapping_ != MAP_FAILED) {
      return;
    }
  }
  throw Unavailable("no memory can be locked for perf's buffer", "raise ulimit -l");
}

PerfStream::~PerfStream() {
  munmap(mapping_, getpagesize() + data_bytes_);
}

void PerfStream::drain(const std::function<void(const PerfRecord&)>& visit) {
  auto& control = *static_cast<perf_event_mmap_page*>(mapping_);
  const std::string_view data(static_cast<const char*>(mapping_) + getpagesize(), data_bytes_);
  const std::uint64_t head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  const bool was_full = data_bytes_ - (head - control.data_tail) < 2 * kStackCopyBytes;
  for (std::uint64_t tail = control.data_tail; tail < head;) {
    // Records are aligned to eight bytes, so a header never straddles the end.
    perf_event_header header{};
    std::memcpy(&header, &data[tail % data_bytes_], sizeof header);
    std::string_view bytes = data.substr(tail % data_bytes_, header.size);
    if (bytes.size() < header.size) {
      bytes = wrapped_record_.assign(bytes).append(data.substr(0, header.size - bytes.size()));
    }
    if (auto record = decode_perf_record(header, bytes.substr(sizeof header))) {
      record->time = record->time + clock_offset_ns_;
      visit(*record);
    }
    tail += header.size;
    std::atomic_ref(control.data_tail).store(tail, std::memory_order_release);
  }
  if (was_full) {
    visit({.kind = PerfRecord::kLost});
  }
}

}  // namespace dprof::collector
