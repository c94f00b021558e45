#include "collectives/group.hpp"
#include "collectives/nccl/nccl_communicator.hpp"

namespace hpinfer::collectives {
namespace {

using kernels::DataType;

ncclDataType_t nccl_type(DataType type) {
  if (type == DataType::fp32) return ncclFloat32;
  return type == DataType::fp16 ? ncclFloat16 : ncclBfloat16;
}

class NcclGroup final : public Group {
 public:
  explicit NcclGroup(const Communicator& ranks)
      : ranks_(ranks.size()), other_(1 - ranks.rank()), communicator_(ranks, default_nccl_config()) {}

  void enqueue(kernels::Stream& target, const kernels::ExchangeCall& call) override {
    auto* const stream = static_cast<cudaStream_t>(target.native());
    ncclComm_t handle = communicator_.get();
    const std::size_t bytes = call.part_bytes;
    const std::size_t count = bytes / size_of(call.type);
    switch (call.kind) {
      case ExchangeKind::all_reduce:
        communicator_.check(
            ncclAllReduce(call.input, call.output, count, nccl_type(call.type), ncclSum, handle, stream),
            "ncclAllReduce");
        break;
      case ExchangeKind::reduce_scatter:
        communicator_.check(
            ncclReduceScatter(call.input, call.output, count, nccl_type(call.type), ncclSum, handle, stream),
            "ncclReduceScatter");
        break;
      case ExchangeKind::all_gather:
        communicator_.check(ncclAllGather(call.input, call.output, bytes, ncclUint8, handle, stream),
                            "ncclAllGather");
        break;
      case ExchangeKind::send:
        communicator_.check(ncclSend(call.input, bytes, ncclUint8, other_, handle, stream), "ncclSend");
        break;
      case ExchangeKind::receive:
        communicator_.check(ncclRecv(call.output, bytes, ncclUint8, other_, handle, stream), "ncclRecv");
        break;
    }
  }

  void check() override { communicator_.check_background("an NCCL exchange"); }

  double sent_bytes(ExchangeKind kind, std::size_t part_bytes) const override {
    return ring_bytes(kind, part_bytes, ranks_);
  }

 private:
  int ranks_;
  int other_;  ///< in a group of two
  NcclCommunicator communicator_;
};

}  // namespace

std::unique_ptr<Group> make_nccl_group(const Communicator& ranks) {
  return std::make_unique<NcclGroup>(ranks);
}

}  // namespace hpinfer::collectives
