// The reasons for which a rank or a step can be late or a kernel slow, as the JSON report spells
// them.
#pragma once

#include <string_view>

namespace dprof::analysis::reason {

constexpr std::string_view kMoreWork = "more_work";          ///< Larger shapes, or more launches.
constexpr std::string_view kSlowerDevice = "slower_device";  ///< The same work takes longer.
constexpr std::string_view kInput = "input";
constexpr std::string_view kCheckpoint = "checkpoint";
constexpr std::string_view kEvaluation = "evaluation";
constexpr std::string_view kCompile = "compile";
constexpr std::string_view kGarbageCollection = "gc";
constexpr std::string_view kIo = "io";
constexpr std::string_view kDescheduled = "descheduled";
constexpr std::string_view kCode = "code";  ///< Some other code of the program.

// Why an operator is far from the GPU's limit.
constexpr std::string_view kFloat32 = "float32";  ///< A product without tensor cores.
constexpr std::string_view kMisaligned = "misaligned";
constexpr std::string_view kUnfused = "unfused";
constexpr std::string_view kSmallGrid = "small_grid";

}  // namespace dprof::analysis::reason
