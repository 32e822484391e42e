#include "trace/frames.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace dprof {
namespace {

constexpr std::array<std::string_view, 4> kLibraryFolders{"site-packages/", "dist-packages/",
                                                          "torchinductor_", "python3."};

/// torch.profiler cuts the folder of installed packages off, and a framework is often run from a
/// checkout, so the well-known ones go by their names too.
constexpr std::string_view kFrameworks[] = {
    "torch/",       "transformers/", "accelerate/", "lightning/",    "pytorch_lightning/",
    "deepspeed/",   "triton/",       "numpy/",      "torchvision/",  "megatron/core/",
    "datasets/",    "safetensors/",  "PIL/",        "tqdm/",         "multiprocessing/",
    "concurrent/",  "logging/",      "json/",       "threading.py",  "queue.py",
    "selectors.py", "contextlib.py", "typing.py",   "functools.py",  "enum.py",
    "abc.py",       "os.py",         "copy.py",     "inspect.py",    "warnings.py",
    "pickle.py",    "random.py",     "socket.py",   "subprocess.py", "dataclasses.py",
    "weakref.py",   "collections/",  "asyncio/"};

std::optional<int> line_number(std::string_view digits) {
  int line = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), line);
  return error == std::errc() && end == digits.end() ? std::optional(line) : std::nullopt;
}

/// Where the last folder of `path` that starts with `name` begins, or npos.
std::size_t find_folder(std::string_view path, std::string_view name) {
  const std::size_t at = path.rfind(name);
  const bool is_folder =
      at != path.npos && (at == 0 || path[at - 1] == '/') && path.find('/', at) != path.npos;
  return is_folder ? at : path.npos;
}

/// Where the part of a library's path that names the library begins, or npos.
std::size_t library_start(std::string_view path) {
  for (const std::string_view folder : kLibraryFolders) {
    const std::size_t at = find_folder(path, folder);
    // A project may well be kept in a folder that is named after its Python.
    const bool is_elsewhere = folder == "python3." && at != 0 && at != path.npos &&
                              !path.substr(0, at).ends_with("/lib/") &&
                              !path.substr(0, at).ends_with("/lib64/");
    if (at != path.npos && !is_elsewhere) {
      return at;
    }
  }
  return path.npos;
}

}  // namespace

Frame Frame::read(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  // A C++ function's name may hold " (", and so may a path, but a Python function's cannot.
  const std::size_t absolute = text.find(" (/");
  const std::size_t open = absolute != text.npos ? absolute : text.find(" (");
  if (!text.ends_with(')') || colon == text.npos || open >= colon) {
    return {.function = text};
  }
  const std::optional<int> line = line_number(text.substr(colon + 1, text.size() - colon - 2));
  return line ? Frame{text.substr(0, open), text.substr(open + 2, colon - open - 2), line}
              : Frame{.function = text};
}

Frame Frame::read_imported(std::string_view name) {
  const std::size_t close = name.rfind("): ");
  const std::size_t open = name.rfind('(', close);
  if (close != name.npos && open != name.npos) {
    return {name.substr(close + 3), name.substr(0, open),
            line_number(name.substr(open + 1, close - open - 1))};
  }
  // "<built-in method item of Tensor object at 0x7f3a>"
  for (const std::string_view prefix : {"<built-in function ", "<built-in method "}) {
    if (name.starts_with(prefix)) {
      name.remove_prefix(prefix.size());
      name = name.substr(0, name.find_first_of(" >"));
    }
  }
  return {.function = name};
}

std::string Frame::text() const {
  std::string text =
      line ? fmt::format("{} ({}:{})", function, file, *line) : std::string(function);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

bool Frame::is_users() const {
  const auto names_file = [&](std::string_view start) { return file.starts_with(start); };
  const bool is_generated = file.starts_with('<') && file != "<string>" && file != "<stdin>";
  const bool is_system = names_file("/usr/include/") || names_file("/usr/lib/") ||
                         names_file("/usr/local/cuda") || file.find("/include/c++/") != file.npos;
  const bool is_hook = file.find("/_dprof/") != file.npos;
  return !file.empty() && !is_generated && !is_system && !is_hook &&
         library_start(file) == file.npos && std::ranges::none_of(kFrameworks, names_file) &&
         file.find("/megatron/core/") == file.npos;
}

bool Frame::is_plumbing() const {
  return (file.ends_with("torch/nn/modules/module.py") &&
          (function.ends_with("_call_impl") || function.ends_with("inner"))) ||
         file.ends_with("torch/utils/_contextlib.py") ||
         file.ends_with("torch/distributed/c10d_logger.py") || file.find("/_dprof/") != file.npos ||
         function.starts_with("nn.Module: ");
}

std::vector<std::string_view> frames_of(std::string_view stack) {
  std::vector<std::string_view> frames;
  while (!stack.empty()) {
    frames.push_back(stack.substr(0, stack.find('\n')));
    stack.remove_prefix(std::min(frames.back().size() + 1, stack.size()));
  }
  return frames;
}

std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string_view shortened_path(std::string_view path) {
  const std::size_t start = library_start(path);
  return start == path.npos ? path : path.substr(start);
}

}  // namespace dprof
