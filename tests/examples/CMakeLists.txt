if(HPINFER_PYTHON)
  hpinfer_pytest(examples ${CMAKE_CURRENT_SOURCE_DIR})
endif()
