#include "trace/import/xspace/field_reader.h"

#include <fmt/format.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "trace/chunk.h"
#include "trace/errors.h"
#include "trace/import/as_name.h"

namespace dprof::import::xspace {
namespace {

constexpr int kStreamBlockBytes = 256 << 10;
constexpr int kWireTypeBits = 3;

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kWithLength = 2, kFixed32 = 5 };

}  // namespace

class FieldReader::Source : public google::protobuf::io::CopyingInputStream {
 public:
  Source(const std::filesystem::path& path, std::function<void(std::uint64_t)> on_read)
      : file_(gzopen(path.c_str(), "rbe")), on_read_(std::move(on_read)), path_(path) {
    if (file_ == nullptr) {
      throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
    }
  }
  ~Source() override { gzclose(file_); }

  int Read(void* buffer, int size) override {
    const int got = gzread(file_, buffer, size);
    ran_out_ = got <= 0;
    if (const auto position = gzoffset(file_); on_read_ && position > reported_bytes_) {
      on_read_(position - std::exchange(reported_bytes_, position));
    }
    return got;
  }

  bool ran_out() const { return ran_out_; }
  bool is_sound() const {
    int code = Z_OK;
    gzerror(file_, &code);
    return code == Z_OK;
  }
  const std::filesystem::path& path() const { return path_; }

 private:
  gzFile file_;
  std::function<void(std::uint64_t)> on_read_;
  std::filesystem::path path_;
  z_off_t reported_bytes_ = 0;
  bool ran_out_ = false;
};

FieldReader::FieldReader(const std::filesystem::path& path,
                         std::function<void(std::uint64_t)> on_read)
    : source_(std::make_unique<Source>(path, std::move(on_read))),
      stream_(source_.get(), kStreamBlockBytes),
      input_(&stream_) {}

FieldReader::~FieldReader() = default;

bool FieldReader::ran_out() const {
  return source_->ran_out();
}

std::optional<Field> FieldReader::next_field() {
  const bool is_outermost = input_.BytesUntilLimit() < 0;
  ended_soundly_ = input_.BytesUntilLimit() == 0;
  if (ended_soundly_) {
    return std::nullopt;
  }
  const int start = position();
  const std::uint32_t tag = input_.ReadTag();
  Field field{.number = static_cast<int>(tag >> kWireTypeBits)};
  if (field.number == 0) {
    ended_soundly_ = is_outermost && position() == start && source_->is_sound();
    return std::nullopt;
  }
  switch (tag % (1 << kWireTypeBits)) {
    case kVarint:
      return input_.ReadVarint64(&field.value) ? std::optional(field) : std::nullopt;
    case kFixed64:
      return input_.Skip(sizeof(std::uint64_t)) ? std::optional(Field{}) : std::nullopt;
    case kFixed32:
      return input_.Skip(sizeof(std::uint32_t)) ? std::optional(Field{}) : std::nullopt;
    case kWithLength:
      break;
    default:
      return std::nullopt;
  }
  field.has_length = true;
  if (!input_.ReadVarint64(&field.value)) {
    return std::nullopt;
  }
  if (!is_outermost) {
    const bool fits = field.value <= static_cast<std::uint64_t>(input_.BytesUntilLimit());
    return fits ? std::optional(field) : std::nullopt;
  }
  if (field.value >= static_cast<std::uint64_t>(kMaxFileBytes - position())) {
    throw InputError(fmt::format(
        "{}: it is damaged, or longer than the 2 GiB that a protobuf can have; profile fewer steps",
        source_->path().string()));
  }
  return field;
}

bool FieldReader::parse(const Field& field, std::size_t most_bytes,
                        google::protobuf::MessageLite& into) {
  if (field.value > most_bytes) {
    return false;
  }
  const int length = static_cast<int>(field.value);
  const void* buffered = nullptr;
  int buffered_bytes = 0;
  input_.GetDirectBufferPointerInline(&buffered, &buffered_bytes);
  if (length <= buffered_bytes) {
    return into.ParseFromArray(buffered, length);
  }
  std::string bytes;
  return input_.ReadString(&bytes, length) && into.ParseFromString(bytes);
}

std::string FieldReader::text(const Field& field) {
  std::string bytes;
  input_.ReadString(&bytes,
                    static_cast<int>(std::min<std::uint64_t>(field.value, kMaxStringBytes)));
  return as_name(bytes);
}

}  // namespace dprof::import::xspace
