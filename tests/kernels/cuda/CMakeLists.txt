# The backend again, as plain C++ against emulator/, but for the files that call NVIDIA's libraries or driver.
# Objects, so that a program that links them takes none of the real backend's.
file(GLOB backend CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cpp ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
list(FILTER backend EXCLUDE REGEX "/(cublas|cudnn|survey)\\.cpp$")
set_source_files_properties(${backend} PROPERTIES LANGUAGE CXX)
file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cpp)
add_library(emulated_cuda OBJECT ${backend} ${emulator})
set_target_properties(emulated_cuda PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(${emulator} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These have the long loops. The fibers' jumps do not survive more than -O1.
set_source_files_properties(emulator/nccl.cpp emulator/reference_plans.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=alignment")
target_include_directories(emulated_cuda SYSTEM PUBLIC emulator)
target_link_libraries(emulated_cuda PUBLIC hpinfer_conformance)
# A GPU faults on a misaligned access, which a CPU would forgive.
target_compile_options(emulated_cuda PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas -fsanitize=alignment
                                             -fno-sanitize-recover=alignment)
target_link_options(emulated_cuda INTERFACE -fsanitize=alignment)

hpinfer_test(cuda_emulated emulated_cuda hpinfer_engine hpinfer_verdict)
# Mapping the scratch memory of each case afresh would take a third of the time.
set_tests_properties(cuda_emulated PROPERTIES ENVIRONMENT "MALLOC_MMAP_MAX_=0;MALLOC_TRIM_THRESHOLD_=1000000000")

if(HPINFER_WITH_CUDA AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(libraries)
endif()
