// Walks the fields of a protobuf file, plain or gzipped, without holding more of it than the one
// field that is asked for.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>

#include <climits>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace dprof::import::xspace {

/// Protobuf's own limit, which no profiler can write past.
constexpr int kMaxFileBytes = INT_MAX;

struct Field {
  int number = 0;
  bool has_length = false;  ///< It is a text or a message, rather than a number.
  std::uint64_t value = 0;  ///< The number, or the length.

  bool is_number(int wanted) const { return number == wanted && !has_length; }
  bool is_bytes(int wanted) const { return number == wanted && has_length; }
};

class FieldReader {
 public:
  /// Throws InputError if the file cannot be opened. `on_read` hears of each piece of it read.
  explicit FieldReader(const std::filesystem::path& path,
                       std::function<void(std::uint64_t)> on_read = {});
  ~FieldReader();

  /// Calls `visit(field)` for each field of the file, and passes over what that leaves unread.
  /// False if it stopped at damage or at a cut. Throws InputError past kMaxFileBytes.
  template <class Visit>
  bool for_each_field(Visit visit) {
    while (const std::optional<Field> field = next_field()) {
      const int end = position() + (field->has_length ? static_cast<int>(field->value) : 0);
      visit(*field);
      if (position() < end && !input_.Skip(end - position())) {
        return false;
      }
    }
    return ended_soundly_;
  }

  /// The same for the fields inside the one being visited.
  template <class Visit>
  bool for_each_field_in(const Field& message, Visit visit) {
    const auto outer = input_.PushLimit(static_cast<int>(message.value));
    const bool sound = for_each_field(visit);
    input_.PopLimit(outer);
    return sound;
  }

  /// Reads the field being visited. False if it is damaged, cut off or longer than `most_bytes`.
  bool parse(const Field& field, std::size_t most_bytes, google::protobuf::MessageLite& into);
  /// The field being visited as valid UTF-8, of at most kMaxStringBytes.
  std::string text(const Field& field);

  /// In the unpacked file.
  int position() const { return input_.CurrentPosition(); }
  /// Whether it has met the end of the file.
  bool ran_out() const;

 private:
  class Source;

  std::optional<Field> next_field();

  std::unique_ptr<Source> source_;
  google::protobuf::io::CopyingInputStreamAdaptor stream_;
  google::protobuf::io::CodedInputStream input_;
  bool ended_soundly_ = false;
};

}  // namespace dprof::import::xspace
