hpinfer_component(host host PRIVATE OpenMP::OpenMP_CXX)
hpinfer_component(reference reference PUBLIC hpinfer_host PRIVATE OpenMP::OpenMP_CXX)
hpinfer_component(conformance conformance PUBLIC hpinfer_reference)
hpinfer_component(bandwidth bandwidth)
# Lets loops with comparisons vectorise. No result changes.
target_compile_options(hpinfer_host PRIVATE -fno-trapping-math)
add_subdirectory(cpu)
add_subdirectory(cuda)

# A function marked HPINFER_VECTOR_CLONES has a copy for each instruction set, picked when the program starts.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(vector_clones "[[gnu::target_clones(\"avx512f\",\"fma\",\"default\")]]")
  target_sources(hpinfer_host PRIVATE host/x86/double_tile.cpp host/x86/word_sums.cpp)
else()
  target_sources(hpinfer_host PRIVATE host/other/double_tile.cpp host/other/word_sums.cpp)
endif()
target_compile_definitions(hpinfer_host PUBLIC "HPINFER_VECTOR_CLONES=${vector_clones}")

add_library(hpinfer_kernels INTERFACE)
target_link_libraries(hpinfer_kernels INTERFACE
  hpinfer_reference hpinfer_conformance hpinfer_bandwidth hpinfer_cpu hpinfer_cuda)
