dprof_library(import FOLDERS . kineto nsys USES dprof_trace
  PRIVATE simdjson::simdjson SQLite::SQLite3 ZLIB::ZLIB PkgConfig::deflate)
