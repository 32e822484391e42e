// File descriptors that close themselves, and the event that wakes a polling thread.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

namespace dprof::transport {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) {
      close(number_);
    }
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

/// Readable from `raise` until `clear`.
class Wakeup {
 public:
  int descriptor() const { return event_.get(); }
  void raise() const { eventfd_write(event_.get(), 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }

 private:
  Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace dprof::transport
