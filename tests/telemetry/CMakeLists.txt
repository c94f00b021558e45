add_library(fake_nvml_base OBJECT fake_nvml.cpp)
set_target_properties(fake_nvml_base PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(fake_old_nvml MODULE $<TARGET_OBJECTS:fake_nvml_base>)
add_library(fake_nvml MODULE $<TARGET_OBJECTS:fake_nvml_base> fake_nvml_recent.cpp)

hpinfer_test(telemetry hpinfer_telemetry hpinfer_acceptance ${CMAKE_DL_LIBS})
add_dependencies(telemetry_test fake_nvml fake_old_nvml)
target_compile_definitions(telemetry_test PRIVATE
  FAKE_NVML="$<TARGET_FILE:fake_nvml>" FAKE_OLD_NVML="$<TARGET_FILE:fake_old_nvml>")
