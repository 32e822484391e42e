dprof_library(import FOLDERS . kineto nsys USES dprof_trace PRIVATE SQLite::SQLite3 ZLIB::ZLIB)
