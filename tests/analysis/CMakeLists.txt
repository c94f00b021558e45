add_executable(rejudge rejudge.cpp)
target_link_libraries(rejudge PRIVATE hpinfer_results hpinfer_acceptance)
target_compile_options(rejudge PRIVATE -O0)

if(HPINFER_PYTHON)
  hpinfer_pytest(analysis ${CMAKE_CURRENT_SOURCE_DIR})
  set(programs HPINFER=$<TARGET_FILE:hpinfer> HPINFER_REJUDGE=$<TARGET_FILE:rejudge> MPIEXEC=${MPIEXEC_EXECUTABLE})
  set_tests_properties(analysis PROPERTIES ENVIRONMENT
                       "${programs};PYTHONPATH=${PROJECT_SOURCE_DIR}/analysis;${HPINFER_RANKS_ENVIRONMENT}")
endif()
