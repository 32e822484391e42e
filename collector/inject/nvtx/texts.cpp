#include "collector/inject/nvtx/texts.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>

namespace dprof::inject::nvtx {
namespace {

constinit std::array<std::atomic<const Text*>, 4096> text_buckets{};

const Text* find_text(const Text* chain, std::string_view text) {
  while (chain != nullptr && chain->view != text) {
    chain = chain->next;
  }
  return chain;
}

}  // namespace

const Text* register_text(std::string_view text) noexcept {
  auto& bucket = text_buckets[std::hash<std::string_view>{}(text) % text_buckets.size()];
  const Text* head = bucket.load();
  if (const Text* known = find_text(head, text)) {
    return known;
  }
  char* memory = static_cast<char*>(std::malloc(sizeof(Text) + text.size()));
  if (memory == nullptr) {
    return nullptr;
  }
  text.copy(memory + sizeof(Text), text.size());
  auto* added = new (memory) Text{{memory + sizeof(Text), text.size()}, head};
  while (!bucket.compare_exchange_weak(added->next, added)) {
    if (const Text* known = find_text(added->next, text)) {
      std::free(memory);
      return known;
    }
  }
  return added;
}

Narrowed::Narrowed(const wchar_t* wide) noexcept {
  constexpr std::size_t kLongestSequence = 4;
  constexpr std::array<std::uint32_t, kLongestSequence> kLeads = {0, 0xc0, 0xe0, 0xf0};
  for (; wide != nullptr && *wide != 0 && size_ + kLongestSequence <= bytes_.size(); ++wide) {
    const auto given = std::char_traits<wchar_t>::to_int_type(*wide);
    const std::uint32_t code = given <= 0x10ffff ? given : 0xfffd;
    int trailing = int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
    bytes_[size_++] = static_cast<char>(kLeads[trailing] | code >> 6 * trailing);
    while (trailing-- > 0) {
      bytes_[size_++] = static_cast<char>(0x80 | (code >> 6 * trailing & 0x3f));
    }
  }
}

}  // namespace dprof::inject::nvtx
