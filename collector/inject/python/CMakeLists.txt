dprof_injected(dprof_python
  SOURCES allocator.cpp collections.cpp gloo.cpp operators.cpp threads.cpp torch_layout.cpp
    ../loaded_object.cpp
  USES libdprof)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
foreach(script IN LISTS scripts)
  configure_file(${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/${script} COPYONLY)
  get_filename_component(folder ${script} DIRECTORY)
  install(FILES ${script} DESTINATION ${DPROF_PRIVATE_LIBDIR}/python/${folder})
endforeach()
