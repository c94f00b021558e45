add_library(sample_result STATIC sample.cpp)
target_link_libraries(sample_result PUBLIC hpinfer_results)
target_compile_options(sample_result PRIVATE -O0)

hpinfer_test(results sample_result hpinfer_results hpinfer_load)
target_compile_definitions(results_test PRIVATE RESULTS_MANUAL="${PROJECT_SOURCE_DIR}/docs/reference/results.md")

add_executable(write_sample_result write_sample.cpp)
target_link_libraries(write_sample_result PRIVATE sample_result)
if(HPINFER_PYTHON)
  hpinfer_pytest(results_readers ${CMAKE_CURRENT_SOURCE_DIR}/test_readers.py)
  set_tests_properties(results_readers PROPERTIES ENVIRONMENT HPINFER_WRITE_SAMPLE=$<TARGET_FILE:write_sample_result>)
endif()
