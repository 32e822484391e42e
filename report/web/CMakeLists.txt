# The page's files are compiled into the library as they are, so building needs no Node.
file(GLOB_RECURSE page_files CONFIGURE_DEPENDS page/*.js page/*.css page/*.html)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=${embedded}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${page_files} VERBATIM)

dprof_library(web USES dprof_perfetto dprof_report
  PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB dprof_http Threads::Threads)
target_sources(dprof_web PRIVATE ${embedded})
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
