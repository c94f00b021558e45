hpinfer_component(collectives_core . PUBLIC MPI::MPI_CXX PRIVATE hpinfer_host)
hpinfer_component(mpi mpi PUBLIC MPI::MPI_CXX PRIVATE ${CMAKE_DL_LIBS})
# The rehearsal's program replaces it when it is linked, which takes an object file of its own.
set_source_files_properties(mpi/clock.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(hpinfer_collectives_core PUBLIC hpinfer_mpi)
if(HPINFER_WITH_CUDA)
  hpinfer_component(nccl nccl PUBLIC hpinfer_collectives_core PRIVATE nccl CUDA::cudart)
else()
  hpinfer_component(nccl nccl/absent PUBLIC hpinfer_collectives_core)
endif()

add_library(hpinfer_collectives INTERFACE)
target_link_libraries(hpinfer_collectives INTERFACE hpinfer_nccl)
