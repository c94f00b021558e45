#include "workloads/tuning_cache.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

namespace hpinfer::workloads {
namespace {

namespace fs = std::filesystem;
using kernels::TuningTable;

class Cache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  /// One job. Returns the plans that it found, and leaves those and `chosen`.
  TuningTable job(const TuningTable& chosen, const std::string& subject = "resnet50 fp16",
                  int processors = 1) {
    const auto backend = kernels::open_reference(processors);
    const TuningCache cache(place, *backend, subject);
    TuningTable found = backend->tuning();
    EXPECT_EQ(cache.is_from_earlier_job(), !found.empty());
    backend->tuning().insert(chosen.begin(), chosen.end());
    cache.save();
    return found;
  }

  const fs::path folder = fs::temp_directory_path() / ("hpinfer-cache-" + std::to_string(getpid()));
  fs::path place = folder / "not yet made";
  const TuningTable plans{{"conv", R"(own "tiles")"}, {"conv dropped", "two\nlines"}};
};

TEST_F(Cache, ALaterJobFindsThePlansOfItsOwnDeviceAndModel) {
  EXPECT_EQ(job(plans), TuningTable{});
  EXPECT_EQ(job({{"attention", "flash"}}), plans);
  EXPECT_EQ(job({}).size(), 3);
  EXPECT_EQ(job({}, "resnet50 fp8"), TuningTable{});
  EXPECT_EQ(job({}, "resnet50 fp16", 2), TuningTable{});
  EXPECT_EQ(std::distance(fs::directory_iterator(place), {}), 1);
}

TEST_F(Cache, ADamagedFileIsReplaced) {
  for (const char* damage : {"", R"({"conv": "cut)", R"({"conv": 3})", "[1]"}) {
    job(plans);
    std::ofstream(fs::directory_iterator(place)->path()) << damage;
    EXPECT_EQ(job(plans), TuningTable{});
    EXPECT_EQ(job({}), plans);
  }
}

TEST_F(Cache, AFolderThatCannotBeMadeOrIsNotWantedIsDoneWithout) {
  fs::create_directories(folder);
  std::ofstream(folder / "file") << "in the way";
  for (const fs::path& unusable : {folder / "file" / "cache", fs::path()}) {
    place = unusable;
    job(plans);
    EXPECT_EQ(job({}), TuningTable{});
  }
}

}  // namespace
}  // namespace hpinfer::workloads
