hpinfer_test(engine hpinfer_engine hpinfer_verdict)

foreach(program model_outputs output_errors)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE hpinfer_engine hpinfer_verdict)
  target_compile_options(${program} PRIVATE -O0)
endforeach()

set(HPINFER_PYTHON "" CACHE FILEPATH "A Python with torch, transformers and pytest, for the tests that need them")
if(HPINFER_PYTHON)
  hpinfer_pytest(pytorch ${CMAKE_CURRENT_SOURCE_DIR}/pytorch_test.py)
  set_tests_properties(pytorch PROPERTIES ENVIRONMENT "MODEL_OUTPUTS=$<TARGET_FILE:model_outputs>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/system")
endif()
