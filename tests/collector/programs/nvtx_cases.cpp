// Programs written against the real NVTX headers, which also hold dprof's declarations to them.

#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "collector/inject/nvtx/abi.h"
#include "collector/ring/layout.h"

namespace {

namespace ours = dprof::inject::nvtx;

static_assert(sizeof(ours::EventAttributes) == sizeof(nvtxEventAttributes_t));
static_assert(offsetof(ours::EventAttributes, message) == offsetof(nvtxEventAttributes_t, message));
static_assert(sizeof(ours::CallbacksTable) == sizeof(NvtxExportTableCallbacks));
static_assert(offsetof(ours::ExtensionModule, segments) == offsetof(nvtxExtModuleInfo_t, segments));
static_assert(int{ours::kNameOsThreadW} == NVTX_CBID_CORE_NameOsThreadW);
static_assert(int{ours::kDomainCreateW} == NVTX_CBID_CORE2_DomainCreateW);
static_assert(ours::kDomainIsEnabled == NVTX3EXT_CBID_nvtxDomainIsEnabled);

void require(bool condition) {
  if (!condition) {
    std::abort();
  }
}

void steer(char order) {
  std::ofstream(std::getenv("COLLECT_ORDERS")) << order;
  std::ifstream(std::getenv("COLLECT_ANSWERS")).get();
}

void work(const char* name) {
  nvtxRangePushA(name);
  nvtxRangePop();
}

void every_form() {
  nvtxNameOsThreadA(gettid(), "trainer");
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t event{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = nvtxDomainRegisterStringA(domain, "registered");

  std::string name = "freed \xf0\x28\x01";
  require(nvtxRangePushA(name.c_str()) == 0);
  name.assign(1000, 'x');
  require(nvtxDomainRangePushEx(domain, &event) == 0);
  require(nvtxRangePushW(L"wide \u00e9\u20ac\U0001F600") == 1);
  require(nvtxRangePopPayload(nvtxDomainCreateW(L"library"), nullptr, 0) == 0);
  require(nvtxRangePop() == 1);
  require(nvtxRangePop() == 0);
  require(nvtxRangePop() < 0);

  nvtxMarkA(nullptr);
  nvtxMarkA(std::string(100'000, 'm').c_str());
  nvtxRangeId_t started = 0;
  std::thread([&] { started = nvtxRangeStartA("across threads"); }).join();
  nvtxRangeEnd(started);
  nvtxRangePushA("never popped");
}

void flood() {
  nvtxRangePushA("outer");
  steer('p');
  const std::string name(10'000, 'x');
  for (int i = 0; i < 7'000; ++i) {
    work(name.c_str());
  }
  steer('r');
  work("after");
  nvtxRangePop();
}

void deep() {
  for (int i = 0; i < 200; ++i) {
    require(nvtxRangePushA("deep") == i);
  }
  for (int i = 200; i-- > 0;) {
    require(nvtxRangePop() == i);
  }
}

/// More threads than the pool has blocks.
void short_threads() {
  for (int i = 0; i < 1'500; ++i) {
    std::thread(work, "brief").join();
    if (i % 300 == 0) {
      steer('d');
    }
  }
}

/// As many again, which are all alive and inside a range at the same time.
void many_threads() {
  constexpr int kThreads = 1'500;
  std::latch inside(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      nvtxRangePushA("outer");
      inside.arrive_and_wait();
      work("inner");
      nvtxRangePop();
    });
  }
}

void forks() {
  std::atomic<bool> done = false;
  std::thread busy([&] {
    for (int i = 0; i == 0 || !done; ++i) {
      work(("busy " + std::to_string(i)).c_str());
      usleep(200);
    }
  });
  nvtxRangePushA("parent");
  for (int i = 0; i < 200; ++i) {
    if (fork() == 0) {
      if (i == 0) {
        work("child");
      } else if (i % 3 == 1) {
        execlp("true", "true", nullptr);
      }
      i % 3 == 0 ? std::exit(0) : _exit(0);
    }
    int status = 0;
    require(wait(&status) > 0 && status == 0);
  }
  nvtxRangePop();
  done = true;
  busy.join();
}

/// Marks, each named with the real clock's reading just before it.
void timed_marks() {
  const std::int64_t end = dprof::ring::now_ns() + 40'000'000;
  for (std::int64_t now = 0; now < end;) {
    for (int i = 0; i < 8; ++i) {
      now = dprof::ring::now_ns();
      nvtxMarkA(std::to_string(now).c_str());
    }
    usleep(20);
  }
}

void one_range() {
  const int free_descriptor = dup(0);
  close(free_descriptor);
  nvtxInitialize(nullptr);
  errno = EDOM;
  work("only");
  require(errno == EDOM && dup(0) == free_descriptor);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> cases = {{"every_form", every_form},
                                                   {"flood", flood},
                                                   {"deep", deep},
                                                   {"timed_marks", timed_marks},
                                                   {"short_threads", short_threads},
                                                   {"many_threads", many_threads},
                                                   {"forks", forks},
                                                   {"one_range", one_range}};
  cases.at(argv[1])();
}
