// Faults in hpinfer's use of CUDA and NCCL, and in the emulated hardware; see planted.hpp.
#include <nccl.h>

#include <thread>

#include "serving/service.hpp"
#include "tests/kernels/cuda/emulator/fabric.hpp"
#include "tests/kernels/cuda/emulator/machine.hpp"
#include "tests/kernels/cuda/emulator/memory.hpp"
#include "tests/kernels/cuda/emulator/scheduler.hpp"
#include "tests/system/planted_machine.hpp"

namespace hpinfer {
namespace {

[[maybe_unused]] const bool knows_its_node = [] {
  emulator::node = [] {
    const std::string slurm_node = setting("SLURM_NODEID");
    return slurm_node.empty() ? made_up_node() : std::stoi(slurm_node);
  };
  return true;
}();

bool mpi_takes_device_memory() { return !setting("EMULATED_CUDA_AWARE_MPI").empty(); }

bool is_out_of_reach(const void* buffer) {
  return emulator::device_holding(buffer) && !mpi_takes_device_memory();
}

}  // namespace

// NOLINTBEGIN(misc-use-internal-linkage)

PLANT(stream_wait, "cudaStreamWaitEvent", decltype(cudaStreamWaitEvent));
cudaError_t planted_stream_wait(cudaStream_t stream, cudaEvent_t event, int flags) {
  // Of a batch's two waits, the first is the model's for its input.
  static int waits = 0;
  return planted("dropped-wait") && waits++ % 2 == 0 ? cudaSuccess : real_stream_wait(stream, event, flags);
}

PLANT(set_device, "cudaSetDevice", decltype(cudaSetDevice));
cudaError_t planted_set_device(int device) {
  return planted("device-not-set") ? cudaSuccess : real_set_device(device);
}

PLANT(allocate, "cudaMalloc", decltype(cudaMalloc));
cudaError_t planted_allocate(void** memory, std::size_t bytes) {
  const int own = emulator::current_device();
  if (planted("memory-on-other-device")) real_set_device((own + 1) % emulator::gpu_count());
  const cudaError_t status = real_allocate(memory, bytes);
  real_set_device(own);
  return status;
}

PLANT(group_start, "ncclGroupStart", decltype(ncclGroupStart));
ncclResult_t planted_group_start() { return planted("ungrouped-send") ? ncclSuccess : real_group_start(); }

PLANT(group_end, "ncclGroupEnd", decltype(ncclGroupEnd));
ncclResult_t planted_group_end() { return planted("ungrouped-send") ? ncclSuccess : real_group_end(); }

PLANT(join, "ncclCommInitRankConfig", decltype(ncclCommInitRankConfig));
ncclResult_t planted_join(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                          ncclConfig_t* config) {
  if (planted("dead-link")) emulator::links_are_cut = true;
  if (planted("slow-nccl")) emulator::link_latency = std::chrono::milliseconds(20);
  return real_join(communicator, ranks, id, rank, config);
}

PLANT(serve,
      "_ZN7hpinfer7serving5serveERNS0_6ClientEPNS0_6ServerERNS0_8ExchangeERKNS0_4NapsERKNS0_8ObserverE",
      decltype(serving::serve));
void planted_serve(serving::Client& client, serving::Server* server, serving::Exchange& exchange,
                   const serving::Naps& naps, const serving::Observer& observer) {
  const auto goes_on = [&] {
    if (planted("link-dies")) emulator::links_are_cut = true;
    if (planted("launch-failure")) {
      fake_gpu().xids = {13};
      emulator::fail_device(cudaErrorLaunchFailure);
    }
    return observer.goes_on();
  };
  real_serve(client, server, exchange, naps, {goes_on, observer.gap_ns});
}

// NOLINTEND(misc-use-internal-linkage)

}  // namespace hpinfer

extern "C" int MPIX_Query_cuda_support() {  // NOLINT(readability-identifier-naming)
  return hpinfer::mpi_takes_device_memory() ? 1 : 0;
}

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (hpinfer::is_out_of_reach(buf)) return MPI_ERR_BUFFER;
  constexpr int larger_than_any_header = 16'000;
  if (count > larger_than_any_header && hpinfer::planted("slow-mpi"))
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return hpinfer::is_out_of_reach(buf) ? MPI_ERR_BUFFER
                                       : PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}
