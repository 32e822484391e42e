// The texts behind NVTX's handles for domains and registered strings.
#pragma once

#include <array>
#include <string_view>

namespace dprof::inject::nvtx {

/// Never freed, since the application keeps its handles as long as it likes.
struct Text {
  std::string_view view;
  const Text* next;
};

/// The same handle for the same text. Takes no lock, so it is safe after fork. Null without memory.
const Text* register_text(std::string_view text) noexcept;

/// A wide string as UTF-8, cut if it is long.
class Narrowed {
 public:
  explicit Narrowed(const wchar_t* wide) noexcept;
  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 1024> bytes_;
  std::size_t size_ = 0;
};

}  // namespace dprof::inject::nvtx
