# dprof_injected(NAME SOURCES file... [USES target...]): lib/dprof/libNAME.so, for loading into
# other programs. It carries the little that it uses of the C++ library, exports only what is marked
# DPROF_EXPORT, and is never unloaded, since callbacks into it outlive any dlclose.
function(dprof_injected name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_library(lib${name} SHARED ${arg_SOURCES})
  set_target_properties(lib${name} PROPERTIES OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET hidden
    C_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH $ORIGIN)
  target_compile_options(lib${name} PRIVATE -ffunction-sections -fdata-sections)
  target_link_libraries(lib${name} PRIVATE ${arg_USES} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(lib${name} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,nodelete,-z,defs)
  install(TARGETS lib${name} LIBRARY DESTINATION ${DPROF_PRIVATE_LIBDIR})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp nvtx/*.cpp nccl/*.cpp)
if(DPROF_HAVE_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cupti/*.cpp)
  dprof_injected(dprof SOURCES ${sources} ${cuda_sources} USES dprof::cuda_headers)
else()
  dprof_injected(dprof SOURCES ${sources} no_cuda/injection.cpp)
endif()
target_link_options(libdprof PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-Bsymbolic)

dprof_add_folders()
