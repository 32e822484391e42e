// Blocks in several calls of the C library, and checks that each behaves as it should. Its exit
// status is the number of the first check that failed.

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <thread>

namespace {

constexpr int kPauseUs = 30'000;

bool errno_is_kept() {
  return open("/no/such/file", O_RDONLY) == -1 && errno == ENOENT;
}

bool variadic_mode_arrives() {
  umask(0);
  struct stat status {};
  return fstat(open("made", O_CREAT | O_WRONLY, 0641), &status) == 0 &&
         (status.st_mode & 0777) == 0641;
}

bool condition_times_out() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  const timespec long_ago{1, 0};
  pthread_mutex_lock(&mutex);
  return pthread_cond_timedwait(&condition, &mutex, &long_ago) == ETIMEDOUT &&
         pthread_cond_destroy(&condition) == 0;
}

bool cancellation_unwinds() {
  pthread_t thread{};
  const auto sleep_long = [](void* /*unused*/) -> void* {
    sleep(1000);
    return nullptr;
  };
  void* result = nullptr;
  return pthread_create(&thread, nullptr, sleep_long, nullptr) == 0 &&
         pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 &&
         result == PTHREAD_CANCELED;
}

bool contended_mutex_excludes() {
  std::mutex mutex;
  bool released = false;
  bool saw_release = false;
  mutex.lock();
  std::thread rival([&] {
    const std::lock_guard lock(mutex);
    saw_release = released;
  });
  usleep(kPauseUs);
  released = true;
  mutex.unlock();
  rival.join();
  return saw_release;
}

}  // namespace

int main() {
  int number = 0;
  for (const auto check : {errno_is_kept, variadic_mode_arrives, condition_times_out,
                           cancellation_unwinds, contended_mutex_excludes}) {
    ++number;
    if (!check()) {
      return number;
    }
  }
}
