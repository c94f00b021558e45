if(HPINFER_PYTHON)
  hpinfer_pytest(slurm ${CMAKE_CURRENT_SOURCE_DIR})
  set(variables HPINFER=$<TARGET_FILE:hpinfer> MPIEXEC=${MPIEXEC_EXECUTABLE} CMAKE=${CMAKE_COMMAND}
                BUILD_FOLDER=${PROJECT_BINARY_DIR} UCX_MEM_EVENTS=no)
  set_tests_properties(slurm PROPERTIES ENVIRONMENT "${variables}"
                                        SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endif()
