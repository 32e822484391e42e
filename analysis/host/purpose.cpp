#include "analysis/host/purpose.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <string>
#include <utility>

#include "analysis/model/reason.h"

namespace dprof::analysis {
namespace {

struct LibraryCode {
  std::string_view file;      ///< A part of the path.
  std::string_view function;  ///< A part of the name.
  std::string_view purpose;
};

constexpr LibraryCode kLibraryCode[] = {
    {"torch/utils/data/", "", reason::kInput},
    {"torch/serialization.py", "save", reason::kCheckpoint},
    {"torch/distributed/checkpoint/", "", reason::kCheckpoint},
    {"safetensors/", "save", reason::kCheckpoint},
    {"orbax/checkpoint/", "", reason::kCheckpoint},
    {"torch/_dynamo/convert_frame.py", "", reason::kCompile},
    {"torch/_inductor/compile_fx.py", "compile_fx", reason::kCompile},
    {"torch/_inductor/runtime/triton_heuristics.py", "autotune_to", reason::kCompile},
    {"triton/compiler/compiler.py", "compile", reason::kCompile},
    {"jax/_src/compiler.py", "", reason::kCompile},
    {"jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr", reason::kCompile},
    {"loops/evaluation_loop.py", "", reason::kEvaluation},
};

/// "Trainer._save_checkpoint" and "XlaCompile:#…" in lower-case words.
std::set<std::string, std::less<>> words_in(std::string_view name) {
  std::set<std::string, std::less<>> words;
  std::string word;
  unsigned char before = 0;
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) == 0 || (std::isupper(letter) != 0 && std::islower(before) != 0)) {
      words.insert(std::exchange(word, {}));
    }
    if (std::isalpha(letter) != 0) {
      word += static_cast<char>(std::tolower(letter));
    }
    before = letter;
  }
  words.insert(word);
  return words;
}

}  // namespace

std::string_view purpose_of_name(std::string_view name) {
  const auto words = words_in(name.substr(0, name.find(":#")));
  const auto has = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::any_of(any, [&](std::string_view word) { return words.contains(word); });
  };
  const bool reads = name == "data" || has({"dataloader", "collate"}) ||
                     (has({"data", "batch"}) && has({"loader", "load", "get", "next", "fetch"}));
  const bool saves = name == "checkpoint" ||
                     (has({"save", "write"}) && has({"checkpoint", "ckpt", "pretrained", "model"}));
  const bool evaluates = has({"eval", "evaluate", "evaluation", "validate", "validation"});
  if (evaluates && has({"save", "train", "frame"})) {
    return "";
  }
  return evaluates                          ? reason::kEvaluation
         : saves                            ? reason::kCheckpoint
         : reads                            ? reason::kInput
         : has({"xla"}) && has({"compile"}) ? reason::kCompile
                                            : "";
}

std::string_view purpose_of(const Frame& frame) {
  for (const LibraryCode& code : kLibraryCode) {
    if (frame.file.find(code.file) != std::string_view::npos &&
        frame.function.find(code.function) != std::string_view::npos) {
      return code.purpose;
    }
  }
  // Deep in a library, "validate" and "eval" are about arguments and expressions.
  const bool drives_training =
      frame.file.ends_with("/trainer.py") || frame.file.ends_with("/training.py");
  const std::string_view function = frame.function.substr(frame.function.rfind('.') + 1);
  return frame.is_users() || drives_training ? purpose_of_name(function) : "";
}

}  // namespace dprof::analysis
