// Frames with a place in the source. A stack is its frames, innermost first, one a line:
//
//   Linear.forward (site-packages/torch/nn/modules/linear.py:134)
//   main (/home/me/train.py:88)
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dprof {

/// The texts point into the one that it was read from.
struct Frame {
  std::string_view function;
  std::string_view file;  ///< "" for a built-in function, or a frame without symbols.
  std::optional<int> line;

  static Frame read(std::string_view text);
  /// From a name in torch.profiler's trace: "train.py(88): main". The line is that of the `def`.
  static Frame read_imported(std::string_view name);
  std::string text() const;

  /// False for Python's own library, installed packages, generated code and the system's sources.
  bool is_users() const;
  /// Whether it only passes a call on, as those between a module's call and its `forward` do.
  bool is_plumbing() const;
};

std::vector<std::string_view> frames_of(std::string_view stack);

/// A path's last part.
std::string_view file_name(std::string_view path);
/// A library's file without the folder that it was installed in. Any other path is left whole.
std::string_view shortened_path(std::string_view path);

}  // namespace dprof
