// The MPI all-reduce and the fits, on as many ranks as the launcher starts.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>

#include "collectives/link_fit.hpp"
#include "kernels/conversion.hpp"
#include "kernels/host/host_device.hpp"

namespace {

std::atomic<std::int64_t> bytes_given_to_mpi =
    0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  bytes_given_to_mpi += count;
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

namespace hpinfer::collectives {
namespace {

using kernels::Buffer;
using kernels::DataType;

/// The host, but claiming to be a GPU, so that tensors are staged.
class PosingAsGpu final : public kernels::Device {
 public:
  const kernels::DeviceInfo& info() const override { return info_; }
  std::size_t free_bytes() const override { return host_->free_bytes(); }
  Buffer allocate(std::size_t bytes) override { return host_->allocate(bytes); }
  Buffer allocate_host(std::size_t bytes) override { return host_->allocate_host(bytes); }
  std::unique_ptr<kernels::Stream> make_stream(kernels::Priority priority) override {
    return host_->make_stream(priority);
  }
  std::unique_ptr<kernels::Event> make_event() override { return host_->make_event(); }

 private:
  std::unique_ptr<kernels::Device> host_ = kernels::open_host(1);
  kernels::DeviceInfo info_{.compute_capability = 90};
};

Bytes term_of(int rank, std::size_t count, DataType type) {
  std::minstd_rand generator(rank + 1);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(generator() % 20001) * 1e-3F - 10;
  Bytes bytes(count * size_of(type));
  narrow(values, type, bytes.data());
  return bytes;
}

Bytes plain_sum(int ranks, std::size_t count, DataType type) {
  std::vector<float> sum(count);
  std::vector<float> values(count);
  for (int rank = 0; rank < ranks; ++rank) {
    widen(term_of(rank, count, type).data(), type, values);
    for (std::size_t index = 0; index < count; ++index) sum[index] += values[index];
  }
  Bytes bytes(count * size_of(type));
  narrow(sum, type, bytes.data());
  return bytes;
}

void expect_plain_sums(kernels::Device& device) {
  Communicator world = Communicator::world();
  world.while_waiting({[main = std::this_thread::get_id()] { EXPECT_EQ(std::this_thread::get_id(), main); }});
  const auto all_reduce = make_mpi_all_reduce(world, device, 0);
  const auto stream = device.make_stream(kernels::Priority::normal);
  const auto end = device.make_event();
  for (const DataType type : {DataType::fp32, DataType::fp16, DataType::bf16}) {
    for (const std::size_t count : {1, 1000, 40'009}) {
      Bytes tensor = term_of(world.rank(), count, type);
      bytes_given_to_mpi = 0;
      all_reduce->enqueue(*stream, tensor.data(), count, type);
      stream->record(*end);
      // The main thread goes on using MPI meanwhile.
      while (!world.all(end->reached())) EXPECT_EQ(world.sum(1), world.size());
      EXPECT_TRUE(tensor == plain_sum(world.size(), count, type)) << count;
      EXPECT_DOUBLE_EQ(static_cast<double>(world.sum(bytes_given_to_mpi.load())) / world.size(),
                       all_reduce->sent_bytes(tensor.size()));
    }
  }
}

TEST(AllReduce, GivesEveryRankThePlainSumAndKnowsItsBytes) { expect_plain_sums(*kernels::open_host(1)); }

TEST(AllReduce, DoesSoThroughStagingToo) {
  PosingAsGpu device;
  expect_plain_sums(device);
}

TEST(AllReduce, GivesUpOnAPeerWhenDestroyed) {
  const Communicator world = Communicator::world();
  if (world.size() == 1) return;
  const auto device = kernels::open_host(1);
  const auto stream = device->make_stream(kernels::Priority::normal);
  auto all_reduce = make_mpi_all_reduce(world, *device, 0);
  if (world.rank() == 0) {
    float value = 1;
    bytes_given_to_mpi = 0;
    all_reduce->enqueue(*stream, &value, 1, DataType::fp32);
    all_reduce->enqueue(*stream, &value, 1, DataType::fp32);
    poll_until([] { return bytes_given_to_mpi > 0; });
    all_reduce.reset();
    EXPECT_THROW(stream->synchronize(), std::runtime_error);
  }
  world.barrier();
}

void expect_shared(const Communicator& world, const char* name, const std::optional<LinkFit>& fit) {
  ASSERT_EQ(fit.has_value(), world.size() > 1);
  if (!fit) return;
  EXPECT_GT(fit->bytes_per_s, 0);
  EXPECT_EQ(world.max(fit->bytes_per_s), world.min(fit->bytes_per_s));
  // For test_shaped_link.py.
  if (world.rank() == 0) fmt::print("fit {} {} {}\n", name, fit->latency_s, fit->bytes_per_s);
}

TEST(LinkFit, IsTheSameOnAllRanks) {
  const Communicator world = Communicator::world();
  const auto device = kernels::open_host(1);
  expect_shared(world, "all-reduce", fit_all_reduce(world, *make_mpi_all_reduce(world, *device, 0), *device));
  expect_shared(world, "transport", fit_transport(world, *make_mpi_transport(world, Memory::host), *device));
}

}  // namespace
}  // namespace hpinfer::collectives

int main(int argc, char** argv) {
  const hpinfer::collectives::MpiSession session;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
