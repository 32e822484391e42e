// Sends `new` and `delete` to the heap that can spill. Every form is listed, since a sanitizer's
// do not forward to each other as the C++ library's do.
#include <new>

#include "launch/memory/heap.h"

using dprof::launch::allocate;
using dprof::launch::release;

void* operator new(std::size_t bytes) {
  void* block = allocate(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}

void* operator new[](std::size_t bytes) {
  return operator new(bytes);
}

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes);
}

void* operator new[](std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(bytes);
}

void operator delete(void* block) noexcept {
  release(block);
}

void operator delete[](void* block) noexcept {
  release(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  release(block);
}

void operator delete[](void* block, std::size_t /*bytes*/) noexcept {
  release(block);
}

void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept {
  release(block);
}

void operator delete[](void* block, const std::nothrow_t& /*tag*/) noexcept {
  release(block);
}
