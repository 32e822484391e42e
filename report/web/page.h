// The viewer's page as one HTML text, with its style and modules inlined.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace dprof::report {

struct PageFile {
  std::string_view name;
  std::string_view text;
};

/// The files of `page/`. The build generates this.
std::span<const PageFile> page_files();

/// All runs of a program have one name, so the page also says which input it was made from.
struct PageHeading {
  std::string name;
  std::filesystem::path input;
};

/// `data` is the JSON of a page that stands alone, holding no user's text but in Base64; without it
/// the page asks its server. `summary` is plain text for readers that run no script.
std::string render_page(const PageHeading& heading, std::string_view summary = {},
                        std::string_view data = {});

std::string base64(std::string_view bytes);

enum class Effort : std::uint8_t { kQuick, kSmall };

std::string gzip(std::string_view bytes, Effort effort);

}  // namespace dprof::report
