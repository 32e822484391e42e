// Turns CUPTI's activity records into ring records.
#pragma once

#include <string>
#include <unordered_map>

#include "collector/inject/cupti/library.h"

namespace dprof::inject::cupti {

class Translator {
 public:
  /// Kinds that dprof did not ask for are skipped.
  void translate(const CUpti_Activity& record);
  /// Whether a record that CUPTI still holds has its final times.
  static bool is_finished(const CUpti_Activity& record);
  /// To be called when another thread takes over, since a name must precede its kernel's record.
  void forget_names() { names_.clear(); }

 private:
  struct Name {
    std::string text;  ///< CUPTI may use an address again once a module is unloaded.
    std::uint32_t id = 0;
  };

  std::uint32_t name_id(const char* text);

  std::unordered_map<const char*, Name> names_;
  std::uint32_t names_sent_ = 0;
};

}  // namespace dprof::inject::cupti
