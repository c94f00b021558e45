if(HPINFER_WITH_CUDA)
  hpinfer_component(cuda . PRIVATE cudnn_frontend CUDA::cublasLt ${CMAKE_DL_LIBS})
  target_include_directories(hpinfer_cuda PRIVATE ptx)
  # nvcc parses a file's headers again for each architecture, so all kernels are compiled as one file.
  file(GLOB kernels CONFIGURE_DEPENDS *.cu)
  set_source_files_properties(${kernels} PROPERTIES HEADER_FILE_ONLY ON)
  list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n")
  string(CONCAT all_kernels ${kernels})
  file(CONFIGURE OUTPUT all_kernels.cu CONTENT "${all_kernels}")
  target_sources(hpinfer_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_kernels.cu)
  # Kernels call constexpr functions of plain headers.
  target_compile_options(hpinfer_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  # Its `check` would hide the runtime's.
  set_source_files_properties(cublas.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # Graphs are built and captured before anything is timed, and optimising the frontend takes minutes.
  set_source_files_properties(cudnn.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                   COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB)
else()
  hpinfer_component(cuda absent)
endif()
