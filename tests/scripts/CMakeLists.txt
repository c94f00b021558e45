if(HPINFER_PYTHON)
  hpinfer_pytest(scripts ${CMAKE_CURRENT_SOURCE_DIR})
endif()
