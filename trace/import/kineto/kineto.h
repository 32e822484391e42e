// Reads the JSON that PyTorch's profiler writes, a window at a time. Damage costs only the events
// that it touches, and is counted with its offset.
#pragma once

#include <optional>

#include "trace/import/recording.h"
#include "trace/import/text_window.h"

namespace dprof::import::kineto {

/// Null, with nothing added to `builder`, if the text is not such a trace. Throws InputError for a
/// trace that is too damaged to give any event.
std::optional<Recording> read_trace(TextWindow& window, const ImportedFile& file,
                                    RunBuilder& builder);

}  // namespace dprof::import::kineto
