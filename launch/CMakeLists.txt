dprof_library(cli FOLDERS cli USES dprof_analysis dprof_live dprof_import dprof_report PRIVATE CLI11::CLI11)
set_property(SOURCE cli/help.cpp PROPERTY COMPILE_DEFINITIONS DPROF_VERSION="${PROJECT_VERSION}")

# SCAFFOLD: commands/NAME.cpp defines `Command dprof::launch::NAME_command()`.
file(GLOB command_files CONFIGURE_DEPENDS commands/*.cpp)
set(declared "")
set(listed "")
foreach(file IN LISTS command_files)
  get_filename_component(name ${file} NAME_WE)
  string(APPEND declared "Command ${name}_command();\n")
  string(APPEND listed "${name}_command(),")
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/table.cpp CONTENT
  "#include \"launch/cli/command.h\"\nnamespace dprof::launch {\n${declared}std::vector<Command> all_commands() { return {${listed}}; }\n}\n")
dprof_library(commands FOLDERS commands USES dprof_cli dprof_aggregator)
target_sources(dprof_commands PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/table.cpp)
dprof_program(dprof SOURCES dprof_main.cpp USES dprof_commands)

dprof_add_folders()
foreach(name perfetto timeline web tables top graph_export wrap host stream doctor)
  target_link_libraries(dprof_commands PRIVATE $<TARGET_NAME_IF_EXISTS:dprof_${name}>)
endforeach()
