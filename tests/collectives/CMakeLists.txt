hpinfer_ranks_test(group hpinfer_collectives hpinfer_host)

if(HPINFER_PYTHON)
  hpinfer_pytest(shaped_link -p shaped_link
                                    ${CMAKE_CURRENT_SOURCE_DIR}/test_shaped_link.py)
  set(environment GROUP_RANKS=$<TARGET_FILE:group_ranks> MPIEXEC=${MPIEXEC_EXECUTABLE}
                  PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/system)
  set_tests_properties(shaped_link PROPERTIES ENVIRONMENT "${environment}")
endif()
