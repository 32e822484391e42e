dprof_tool(dprof-manual SOURCES main.cpp completion.cpp man_pages.cpp markdown.cpp
  USES dprof_commands dprof_wrap)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

set(manual ${PROJECT_BINARY_DIR}/manual)
add_custom_command(OUTPUT ${manual}/commands.md COMMAND dprof-manual ${manual} DEPENDS dprof-manual)
add_custom_target(manual ALL DEPENDS ${manual}/commands.md)
install(DIRECTORY ${manual}/share DESTINATION .)

add_custom_target(update-docs
  COMMAND ${CMAKE_COMMAND} -E copy ${manual}/commands.md ${PROJECT_SOURCE_DIR}/docs DEPENDS manual)
