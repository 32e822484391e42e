dprof_library(analysis FOLDERS . reduce matching results graph findings fabric host progress stats
  USES dprof_trace dprof_clocksync)

# SCAFFOLD: tells scaffold.cpp which parts exist.
function(scaffold name pattern text)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  foreach(file IN LISTS files)
    file(STRINGS ${file} found REGEX "${text}")
    if(found)
      set_property(SOURCE scaffold.cpp APPEND PROPERTY COMPILE_DEFINITIONS HAVE_${name})
    endif()
  endforeach()
endfunction()
scaffold(PROBES ../clocksync/*.cpp "fit_from_probes")
scaffold(FABRIC fabric/*.cpp "summarise_fabric")
scaffold(REDUCER graph/*.cpp "RankReducer::finish")
scaffold(DIAGNOSE graph/*.cpp "^void diagnose")
