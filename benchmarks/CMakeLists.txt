# Bundles carry this one, so it needs nothing that hpinfer does not.
add_executable(model_benchmark model_benchmark.cpp bare_work.cpp profiler.cpp)
target_link_libraries(model_benchmark PRIVATE hpinfer_engine CLI11::CLI11 nlohmann_json::nlohmann_json)
# None of its own code is timed.
target_compile_options(model_benchmark PRIVATE -O0)

if(NOT HPINFER_BENCHMARKS)
  return()
endif()
find_package(benchmark REQUIRED CONFIG)
foreach(name fleet ops step_timing)
  add_executable(${name}_benchmark ${name}_benchmark.cpp)
endforeach()
target_link_libraries(ops_benchmark PRIVATE hpinfer_kernels benchmark::benchmark)
target_link_libraries(step_timing_benchmark PRIVATE hpinfer_engine benchmark::benchmark)
target_link_libraries(fleet_benchmark PRIVATE hpinfer_acceptance)
target_include_directories(fleet_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tests/acceptance)
