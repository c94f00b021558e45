// The stand-in for the CUDA runtime refuses what NVIDIA's manual says that the real one refuses.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "tests/kernels/cuda/emulator/streams.hpp"

namespace emulator {
namespace {

class Runtime : public testing::Test {
 protected:
  void SetUp() override {
    setenv("EMULATED_GPUS", "2", 1);
    ASSERT_EQ(cudaStreamCreateWithPriority(&stream_, 0, 0), cudaSuccess);
    ASSERT_EQ(cudaEventCreate(&event_), cudaSuccess);
    ASSERT_EQ(cudaMalloc(&memory_, 256), cudaSuccess);
  }

  void TearDown() override {
    open_ = true;
    cudaSetDevice(0);
    cudaFree(memory_);
    cudaEventDestroy(event_);
    cudaStreamDestroy(stream_);
  }

  void hold_stream() {
    submit(stream_, {Operation::Kind::polled, [this] { return open_.load(); }});
  }

  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
  void* memory_ = nullptr;
  std::atomic<bool> open_ = false;
};

TEST_F(Runtime, StreamsRunApartFromTheHostAndFreeingWaitsForThem) {
  hold_stream();
  cudaEventRecordWithFlags(event_, stream_, cudaEventRecordDefault);
  EXPECT_EQ(cudaEventQuery(event_), cudaErrorNotReady);
  float milliseconds = 0;
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, event_, event_), cudaErrorNotReady);
  void* unrelated = nullptr;
  cudaMalloc(&unrelated, 1);
  auto freed = std::async(std::launch::async, cudaFree, unrelated);
  EXPECT_EQ(freed.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  open_ = true;
  EXPECT_EQ(freed.get(), cudaSuccess);
  EXPECT_EQ(cudaEventQuery(event_), cudaSuccess);
}

TEST_F(Runtime, EachThreadHasItsOwnCurrentDevice) {
  const auto launch_nothing = [&] { return launch(stream_, {}, [] {}); };
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  EXPECT_EQ(launch_nothing(), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(std::async(std::launch::async, launch_nothing).get(), cudaSuccess);
}

TEST_F(Runtime, ACallThatMayWaitSpoilsACapture) {
  void* more = nullptr;
  for (const std::function<cudaError_t()>& call : std::initializer_list<std::function<cudaError_t()>>{
           [&] { return cudaMalloc(&more, 1); }, [&] { return cudaFree(memory_); },
           [&] { return cudaEventQuery(event_); }, [&] { return cudaStreamWaitEvent(stream_, event_, 0); }}) {
    ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), cudaSuccess);
    EXPECT_NE(call(), cudaSuccess);
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaErrorStreamCaptureInvalidated);
  }
}

TEST_F(Runtime, ACopyMustStayInItsBlock) {
  const std::array<std::byte, 257> bytes{};
  EXPECT_EQ(cudaMemcpyAsync(memory_, bytes.data(), 256, cudaMemcpyDefault, stream_), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(memory_, bytes.data(), 257, cudaMemcpyDefault, stream_), cudaErrorInvalidValue);
}

TEST_F(Runtime, AKernelsFaultArrivesLateAndStays) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_other_devices_memory = [&] {
    cudaSetDevice(1);
    cudaStream_t other = nullptr;
    cudaStreamCreateWithPriority(&other, 0, 0);
    const bool as_expected = launch(other, std::as_bytes(std::span(&memory_, 1)), [] {}) == cudaSuccess &&
                             cudaStreamSynchronize(other) == cudaErrorIllegalAddress &&
                             cudaEventQuery(event_) == cudaErrorIllegalAddress;
    std::_Exit(as_expected ? 0 : 1);
  };
  EXPECT_EXIT(use_other_devices_memory(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace emulator
