// Where each release of CPython keeps what a stack is read from, on 64-bit Linux. The offsets are
// in bytes, and do not change within a minor release.
#pragma once

#include <array>
#include <cstdint>

namespace dprof::collector {

struct PythonLayout {
  static constexpr int kAbsent = -1;

  std::uint32_t version;

  struct ThreadState {
    int handle;
    int frame;
    int frame_in_c_frame;  ///< With this, `frame` leads to a _PyCFrame first.
  } thread;

  struct Frame {
    int previous;
    int code;
    int instruction;  ///< A pointer into the code object; in 3.10, an index.
    int owner;        ///< A byte. From kInterpreterOwns on, the frame runs no Python code.
  } frame;

  struct Code {
    int first_line;
    int file;
    int name;  ///< The qualified one, where there is one.
    int line_table;
    int instructions;
  } code;

  int ascii_header;  ///< The bytes before a text's characters…
  int text_header;   ///< …and the same if they are not all ASCII.

  static constexpr std::uint8_t kInterpreterOwns = 3;
  static constexpr int kObjectType = 8;
  static constexpr int kObjectLength = 16;
  static constexpr int kTextState = 32;
  static constexpr int kBytesHeader = 32;
  /// Holds all of `Code` but the instructions.
  static constexpr int kCodeHeader = 144;
};

constexpr std::array<PythonLayout, 5> kPythonLayouts{{
    {310, {176, 24, -1}, {24, 32, 96, -1}, {40, 104, 112, 120, -1}, 48, 72},
    {311, {152, 56, 8}, {48, 32, 56, 69}, {72, 112, 128, 136, 184}, 48, 72},
    {312, {136, 56, 0}, {8, 0, 56, 70}, {68, 112, 128, 136, 192}, 40, 56},
    {313, {152, 72, -1}, {8, 0, 56, 70}, {68, 112, 128, 136, 200}, 40, 56},
    {314, {152, 72, -1}, {8, 0, 56, 74}, {68, 112, 128, 136, 208}, 40, 56},
}};

}  // namespace dprof::collector
