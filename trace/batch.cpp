#include "trace/batch.h"

#include "trace/tables.h"

namespace dprof {

Batch::Batch() = default;
Batch::Batch(const Batch& other) = default;
Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(const Batch& other) = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

std::size_t Batch::event_count() const {
  std::size_t count = 0;
  for_each_event_table([&](Table, auto rows) { count += (this->*rows).size(); });
  return count;
}

bool Batch::empty() const {
  bool none = true;
  for_each_table([&](Table, auto rows) { none = none && (this->*rows).empty(); });
  return none;
}

void Batch::clear_rows() {
  for_each_table([&](Table, auto rows) { (this->*rows).clear(); });
}

void Batch::append(const Batch& other) {
  strings.merge(other.strings);
  for_each_table([&](Table, auto rows) {
    (this->*rows).insert((this->*rows).end(), (other.*rows).begin(), (other.*rows).end());
  });
}

void Batch::add_quality(std::string_view counter, std::int64_t count, std::string_view detail) {
  quality.push_back({strings.intern(counter), strings.intern(detail), count});
}

void Batch::add_source(std::string_view source, bool available, std::string_view reason) {
  sources.push_back({strings.intern(source), strings.intern(reason), available});
}

}  // namespace dprof
