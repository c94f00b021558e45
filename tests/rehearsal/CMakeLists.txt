hpinfer_planted_program(paced_hpinfer planted_pace.cpp virtual_clock.cpp paced_backend.cpp paced_device.cpp roofline.cpp)

if(HPINFER_PYTHON)
  set(programs HPINFER=$<TARGET_FILE:hpinfer> PACED_HPINFER=$<TARGET_FILE:paced_hpinfer> PYTHONPATH=${PROJECT_SOURCE_DIR}/analysis)
  hpinfer_pytest(rehearsal ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(rehearsal PROPERTIES ENVIRONMENT "${programs};${HPINFER_RANKS_ENVIRONMENT}")
endif()
