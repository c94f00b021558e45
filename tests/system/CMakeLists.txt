hpinfer_planted_program(faulty_hpinfer planted_faults.cpp planted_machine.cpp)
target_compile_options(faulty_hpinfer PRIVATE -O0)

if(HPINFER_PYTHON)
  set(programs HPINFER=$<TARGET_FILE:hpinfer> FAULTY_HPINFER=$<TARGET_FILE:faulty_hpinfer> MPIEXEC=${MPIEXEC_EXECUTABLE}
               FAKE_NVML=$<TARGET_FILE:fake_nvml> TEST_SERVERS=${HPINFER_TEST_SERVERS})
  foreach(suite commands serving latency faults language_models layouts experts eight_bit probes acceptance launch interruptions
                outputs endpoints endpoint_errors endpoint_doubts documented_commands other_servers inputs mlperf_files
                span trained_experts users traces chats planning triton fp8_attention)
    hpinfer_pytest(system_${suite} ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
    set_tests_properties(system_${suite} PROPERTIES ENVIRONMENT "${programs};${HPINFER_RANKS_ENVIRONMENT}")
  endforeach()
endif()
