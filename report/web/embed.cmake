# Writes OUTPUT, a C++ file that defines `page_files()` with the text of each file below FOLDER.

file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*.js ${FOLDER}/*.css ${FOLDER}/*.html)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  # An inlined module has no address of its own, so imports name their module from the page's root.
  get_filename_component(folder "/${name}" DIRECTORY)
  string(REGEX REPLACE "/$" "" folder "${folder}")
  string(REPLACE "from \"../" "from \"dprof/" text "${text}")
  string(REPLACE "from \"./" "from \"dprof${folder}/" text "${text}")
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"report/web/page.h\"
std::span<const dprof::report::PageFile> dprof::report::page_files() {
static constexpr PageFile kFiles[] = {\n${entries}};
return kFiles;
}\n")
