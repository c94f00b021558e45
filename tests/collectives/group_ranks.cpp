// The MPI group and the fits, on as many ranks as the launcher starts.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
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

Bytes part_of(const Bytes& whole, int part, int parts) {
  const auto size = std::ssize(whole) / parts;
  return {whole.begin() + part * size, whole.begin() + (part + 1) * size};
}

/// Runs exchanges, and compares the bytes that MPI was given with those that the group claims.
class Exchanging {
 public:
  Exchanging(const Communicator& ranks, kernels::Device& device)
      : ranks_(ranks),
        group_(make_mpi_group(ranks, device, 0)),
        stream_(device.make_stream(kernels::Priority::normal)),
        end_(device.make_event()) {}

  Bytes run(ExchangeKind kind, const Bytes& input, std::size_t output_bytes, DataType type) {
    Bytes output(output_bytes);
    const std::size_t part_bytes = kind == ExchangeKind::all_gather ? input.size() : output_bytes;
    bytes_given_to_mpi = 0;
    group_->enqueue(*stream_, {kind, input.data(), output.data(), part_bytes, type});
    stream_->record(*end_);
    // The main thread goes on using MPI meanwhile.
    while (!ranks_.all(end_->reached())) EXPECT_EQ(ranks_.sum(1), ranks_.size());
    double claimed = group_->sent_bytes(kind, part_bytes);
    ranks_.sum(std::span(&claimed, 1));
    EXPECT_NEAR(static_cast<double>(ranks_.sum(bytes_given_to_mpi.load())), claimed, 1e-6);
    return output;
  }

 private:
  const Communicator& ranks_;
  std::unique_ptr<Group> group_;
  std::unique_ptr<kernels::Stream> stream_;
  std::unique_ptr<kernels::Event> end_;
};

void expect_plain_collectives(const Communicator& world, kernels::Device& device) {
  using enum kernels::ExchangeKind;
  Exchanging exchanging(world, device);
  const int ranks = world.size();
  for (const auto& [type, count] :
       {std::pair(DataType::fp32, 1), {DataType::fp16, 1000}, {DataType::bf16, 40'009}}) {
    SCOPED_TRACE(count);
    const Bytes own = term_of(world.rank(), count, type);
    EXPECT_TRUE(exchanging.run(all_reduce, own, own.size(), type) == plain_sum(ranks, count, type));
    const Bytes gathered = exchanging.run(all_gather, own, ranks * own.size(), type);
    for (int rank = 0; rank < ranks; ++rank)
      EXPECT_TRUE(part_of(gathered, rank, ranks) == term_of(rank, count, type));
    EXPECT_TRUE(exchanging.run(reduce_scatter, term_of(world.rank(), ranks * count, type), own.size(),
                               type) == part_of(plain_sum(ranks, ranks * count, type), world.rank(), ranks));
  }
}

void expect_plain_results(kernels::Device& device) {
  Communicator world = Communicator::world();
  world.while_waiting({[main = std::this_thread::get_id()] { EXPECT_EQ(std::this_thread::get_id(), main); }});
  expect_plain_collectives(world, device);
  const Communicator pair = world.split(world.rank() / 2);
  if (pair.size() == 1) return;
  const Bytes own = term_of(pair.rank(), 40'009, DataType::bf16);
  const ExchangeKind kind = pair.rank() == 0 ? ExchangeKind::send : ExchangeKind::receive;
  const Bytes received = Exchanging(pair, device).run(kind, own, own.size(), DataType::bf16);
  EXPECT_EQ(received == term_of(0, 40'009, DataType::bf16), pair.rank() == 1);
}

TEST(Group, GivesEveryRankThePlainResultAndKnowsItsBytes) { expect_plain_results(*kernels::open_host(1)); }

TEST(Group, DoesSoThroughStagingToo) {
  PosingAsGpu device;
  expect_plain_results(device);
}

TEST(Group, GivesUpOnAPeerWhenDestroyed) {
  const Communicator world = Communicator::world();
  if (world.size() == 1) return;
  const auto device = kernels::open_host(1);
  const auto stream = device->make_stream(kernels::Priority::normal);
  auto group = make_mpi_group(world, *device, 0);
  if (world.rank() == 0) {
    float value = 1;
    bytes_given_to_mpi = 0;
    for (int twice = 0; twice < 2; ++twice)
      group->enqueue(*stream, {ExchangeKind::all_reduce, &value, &value, sizeof value});
    poll_until([] { return bytes_given_to_mpi > 0; });
    group.reset();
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
  const auto group = make_mpi_group(world, *device, 0);
  expect_shared(world, "all-reduce", fit_group(world, *group, ExchangeKind::all_reduce, *device));
  expect_shared(world, "all-gather", fit_group(world, *group, ExchangeKind::all_gather, *device));
  if (world.size() == 2) expect_shared(world, "send", fit_group(world, *group, ExchangeKind::send, *device));
  expect_shared(world, "transport", fit_transport(world, *make_mpi_transport(world, Memory::host), *device));
}

/// A slow link on which the first long series of large messages stalls once.
class StallingTransport final : public Transport {
 public:
  static constexpr double bytes_per_s = 10e6;

  [[nodiscard]] Memory memory() const override { return Memory::host; }
  void send(int /*peer*/, std::span<const std::byte> bytes) override {
    same_size_ = bytes.size() == last_bytes_ ? same_size_ + 1 : 1;
    last_bytes_ = bytes.size();
    const bool stalls = !stalled_ && bytes.size() > 1000 && same_size_ == 7;
    stalled_ |= stalls;
    const double wire_s = static_cast<double>(bytes.size()) / bytes_per_s;
    std::this_thread::sleep_for(std::chrono::duration<double>(wire_s + (stalls ? 1 : 0)));
  }
  void receive(int /*peer*/, std::span<std::byte> /*bytes*/) override { ++received_; }
  void progress() override {}
  [[nodiscard]] std::int64_t received(int /*peer*/) const override { return received_; }
  [[nodiscard]] bool settle() override { return true; }
  [[nodiscard]] bool stalled() const { return stalled_; }

 private:
  std::size_t last_bytes_ = 0;
  int same_size_ = 0;
  bool stalled_ = false;
  std::int64_t received_ = 0;
};

TEST(StalledFit, LeavesTheStallOut) {
  const Communicator world = Communicator::world();
  if (world.size() != 2) GTEST_SKIP() << "one size of cell is enough";
  StallingTransport link;
  const LinkFit fit = fit_transport(world, link, *kernels::open_host(1)).value_or(LinkFit{});
  EXPECT_TRUE(link.stalled());
  // With the stall, it would be a sixth of the rate.
  EXPECT_GT(fit.bytes_per_s, StallingTransport::bytes_per_s / 2);
}

}  // namespace
}  // namespace hpinfer::collectives

int main(int argc, char** argv) {
  const hpinfer::collectives::MpiSession session;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
