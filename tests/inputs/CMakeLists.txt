hpinfer_test(inputs hpinfer_models)

add_executable(prepare_images prepare_images.cpp)
target_link_libraries(prepare_images PRIVATE hpinfer_engine)
target_compile_options(prepare_images PRIVATE -O0)
if(HPINFER_PYTHON)
  hpinfer_pytest(images ${CMAKE_CURRENT_SOURCE_DIR}/test_images.py)
  set_tests_properties(images PROPERTIES ENVIRONMENT "PREPARE_IMAGES=$<TARGET_FILE:prepare_images>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/system")
endif()
