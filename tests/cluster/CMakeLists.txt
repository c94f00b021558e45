# hpinfer's own CUDA and NCCL code, on the stand-ins of tests/kernels/cuda/emulator/.
file(GLOB nccl_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/collectives/nccl/*.cpp)
hpinfer_planted_program(emulated_hpinfer reference_libraries.cpp planted_gpu_faults.cpp ../system/planted_machine.cpp)
target_sources(emulated_hpinfer PRIVATE ${nccl_sources} ${PROJECT_SOURCE_DIR}/kernels/cuda/survey.cpp)
target_link_libraries(emulated_hpinfer PRIVATE emulated_cuda)
target_compile_options(emulated_hpinfer PRIVATE -O0)
foreach(symbol cuDeviceGet cuDeviceGetUuid_v2 MPIX_Query_cuda_support)
  target_link_options(emulated_hpinfer PRIVATE LINKER:--export-dynamic-symbol=${symbol})
endforeach()

if(HPINFER_PYTHON)
  set(programs HPINFER=$<TARGET_FILE:hpinfer> EMULATED_HPINFER=$<TARGET_FILE:emulated_hpinfer>
               MPIEXEC=${MPIEXEC_EXECUTABLE} FAKE_NVML=$<TARGET_FILE:fake_nvml>
               PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/system:${PROJECT_SOURCE_DIR}/tests/slurm)
  set(first_run ${CMAKE_CURRENT_SOURCE_DIR}/test_first_run.py)
  hpinfer_pytest(emulated_cluster ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${first_run})
  hpinfer_pytest(emulated_first_run ${first_run})
  set_tests_properties(emulated_cluster emulated_first_run PROPERTIES ENVIRONMENT "${programs};${HPINFER_RANKS_ENVIRONMENT}")
endif()
