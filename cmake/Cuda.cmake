# The CUDA toolkit, cuDNN, its frontend and NCCL, as the targets cudnn, cudnn_frontend and nccl.
find_package(CUDAToolkit 12 REQUIRED)

if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Code for 8.0 also runs on 8.6, and what is newer than the list compiles the PTX of 9.0. 8.9 adds fp8, and
  # 9.0a the warpgroup instructions.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 89-real 90a-real 90-virtual)
  if(CUDAToolkit_VERSION VERSION_LESS 13)
    list(PREPEND CMAKE_CUDA_ARCHITECTURES 70-real)
  endif()
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)

hpinfer_find_library(cudnn)
hpinfer_find_library(nccl)

find_path(cudnn_frontend_INCLUDE_DIR cudnn_frontend.h REQUIRED)
add_library(cudnn_frontend INTERFACE IMPORTED)
target_include_directories(cudnn_frontend INTERFACE ${cudnn_frontend_INCLUDE_DIR})
target_link_libraries(cudnn_frontend INTERFACE cudnn CUDA::cudart CUDA::nvrtc)
