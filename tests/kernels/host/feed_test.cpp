// Feeds, which the checksum carries out while it reads them, and work that is queued together.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <future>
#include <thread>

#include "kernels/checksum.hpp"
#include "kernels/conformance/draws.hpp"
#include "kernels/host/host_device.hpp"

namespace hpinfer::kernels {
namespace {

class Feeds : public testing::Test {
 protected:
  /// Samples with these counts of words, fed in `pieces` of these sizes, which lie apart. The rest of the
  /// input is there already.
  void expect_copied_and_summed(const std::vector<int>& words, const std::vector<std::size_t>& pieces) {
    std::vector<std::int32_t> starts{0};
    for (const int count : words) starts.push_back(starts.back() + count);
    const std::vector<std::byte> wanted = conformance::Draws(DataType::fp32).bytes(starts.back() * 4);
    std::vector<std::byte> input = wanted;
    input.resize(wanted.size() + 64, std::byte{7});

    const auto layer = backend->load(Checksum{1}, DataType::fp32);
    std::vector<std::uint64_t> sums(words.size());
    const Launch launch =
        layer->prepare({static_cast<int>(words.size()), starts.back(), std::ranges::max(words)},
                       {.input = input.data(), .output = sums.data(), .starts = starts.data()}, *stream);
    std::vector<std::vector<std::byte>> sources;
    for (std::size_t at = 0; const std::size_t bytes : pieces) {
      sources.emplace_back(&wanted[at], &wanted[at] + bytes);
      std::fill_n(&input[at], bytes, std::byte{0});
      stream->feed(&input[at], sources.back().data(), bytes);
      at += bytes;
    }
    launch(*stream);
    stream->synchronize();

    EXPECT_TRUE(std::ranges::equal(std::span(input).first(wanted.size()), wanted));
    EXPECT_THAT(std::span(input).last(64), testing::Each(std::byte{7}));
    for (std::size_t sample = 0; sample < words.size(); ++sample)
      EXPECT_EQ(sums[sample], checksum(std::span(wanted).subspan(starts[sample] * 4, words[sample] * 4)))
          << sample;
  }

  std::unique_ptr<Backend> backend = open_reference(2);
  std::unique_ptr<Stream> stream = backend->device().make_stream(Priority::normal);
};

TEST_F(Feeds, TheChecksumCarriesThemOutHoweverTheyAreCut) {
  const std::vector words{3001, 1, 0, 256, 257, 258, 259, 1968, 0};
  expect_copied_and_summed(words, {24000});
  expect_copied_and_summed(words, {12004, 4, 1024, 1028, 1032, 1036, 7872});
  expect_copied_and_summed(words, {4, 5000, 7004, 11988, 4});
  expect_copied_and_summed(words, {5001, 18999});
  expect_copied_and_summed(words, {8000});
  expect_copied_and_summed(words, {});
  expect_copied_and_summed({5, 3}, {12, 20});
  // Enough for several threads.
  expect_copied_and_summed({400'001, 400'000, 399'999}, {2'000'000, 2'800'000});
}

TEST_F(Feeds, ComeBeforeAnyOtherWork) {
  const int one = 1;
  std::array<int, 4> fed{};
  std::array<int, 3> seen{};
  stream->feed(fed.data(), &one, sizeof one);
  on_host([&] { seen[0] = fed[0]; })(*stream);
  stream->feed(&fed[1], &one, sizeof one);
  stream->call([&] { seen[1] = fed[1]; });
  stream->feed(&fed[2], &one, sizeof one);
  stream->copy(&seen[2], &fed[2], sizeof one);
  stream->feed(&fed[3], &one, sizeof one);
  stream->synchronize();
  EXPECT_THAT(seen, testing::Each(1));
  EXPECT_EQ(fed[3], 1);
}

class WorkTogether : public testing::Test {
 protected:
  /// The stream's thread may not be asleep yet, or again, so this tries many times.
  bool caller_ever_does(const std::function<void()>& queue_more) {
    for (int attempt = 0; attempt < 200; ++attempt) {
      std::thread::id worker;
      stream->together([&] {
        call_briefly(*stream, [&] { worker = std::this_thread::get_id(); });
        queue_more();
      });
      stream->synchronize();
      if (worker == std::this_thread::get_id()) return true;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return false;
  }

  std::unique_ptr<Device> device = open_host(1);
  std::unique_ptr<Stream> stream = device->make_stream(Priority::normal);
  std::unique_ptr<Event> event = device->make_event();
};

TEST_F(WorkTogether, IsDoneByTheCallerOnlyIfAllOfItIsBrief) {
  EXPECT_TRUE(caller_ever_does([&] { stream->record(*event); }));
  EXPECT_FALSE(caller_ever_does([&] { stream->call([] {}); }));
}

TEST_F(WorkTogether, WaitsForEarlierWork) {
  std::promise<void> gate;
  stream->call([opened = gate.get_future().share()] { opened.wait(); });
  stream->together([&] { stream->record(*event); });
  EXPECT_FALSE(event->reached());
  gate.set_value();
  stream->synchronize();
  EXPECT_TRUE(event->reached());
}

TEST_F(WorkTogether, StartsEvenIfQueueingFails) {
  std::promise<void> ran;
  const auto fail_halfway = [&] {
    stream->call([&] { ran.set_value(); });
    throw std::runtime_error("halfway");
  };
  EXPECT_THROW(stream->together(fail_halfway), std::runtime_error);
  EXPECT_EQ(ran.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
  stream->synchronize();
}

}  // namespace
}  // namespace hpinfer::kernels
