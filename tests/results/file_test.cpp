#include "results/file.hpp"

#include <gmock/gmock.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "records/errors.hpp"
#include "results/hdf5.hpp"
#include "results/members.hpp"
#include "results/units.hpp"
#include "sample.hpp"

namespace hpinfer::results {
namespace {

namespace fs = std::filesystem;
using records::JobResult;
using testing::HasSubstr;

/// Gives every member, however deep, a value of its own that is not its default.
template <class T>
void fill(T& value, int& counter) {
  if constexpr (is_optional<T>) {
    fill(value.emplace(), counter);
  } else if constexpr (is_vector<T>) {
    value.resize(2);
    for (auto& element : value) fill(element, counter);
  } else if constexpr (Record<T>) {
    for_each_member(value, [&](const std::string&, auto& member) { fill(member, counter); });
  } else if constexpr (std::is_same_v<T, std::string>) {
    ++counter;
    value = "é\n\xff " + std::string(counter % 7, ' ') + std::to_string(counter);
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    value = 1'000'000'000'000 + ++counter;
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(spellings(value).size() - 1);
  } else {
    value = static_cast<T>(++counter + 0.1);
  }
}

template <class T>
void expect_same(const T& left, const T& right, const std::string& where = "") {
  if constexpr (is_optional<T>) {
    ASSERT_EQ(left.has_value(), right.has_value()) << where;
    if (left) expect_same(*left, *right, where);
  } else if constexpr (is_vector<T>) {
    ASSERT_EQ(left.size(), right.size()) << where;
    for (std::size_t index = 0; index < left.size(); ++index) expect_same(left[index], right[index], where);
  } else if constexpr (Record<T>) {
    for_each_member<T>(
        [&](const std::string& name, auto get) { expect_same(get(left), get(right), where + "/" + name); });
  } else {
    EXPECT_TRUE(left == right) << where;
  }
}

std::string contents(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const records::InputError& error) {
    EXPECT_THAT(error.what(), testing::Not(HasSubstr("\n")));
    return error.what();
  }
  return "accepted";
}

class File : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "hpinfer-results-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "résultat 1.h5";
    testing::internal::CaptureStderr();
  }
  void TearDown() override {
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
    fs::permissions(folder, fs::perms::owner_all);
    for (const auto& entry : fs::directory_iterator(folder)) EXPECT_NE(entry.path().extension(), ".tmp");
    fs::remove_all(folder);
  }

  void write(std::string_view bytes) const { std::ofstream(path) << bytes; }

  void write_hdf5(const RootVisitor& contents) const {
    Hdf5Image image;
    contents(image.root());
    replace_file(path, image.bytes());
  }

  void write_by_hand(const RootVisitor& contents) const {
    write_hdf5([&](const Group& root) {
      root.add_attribute<std::string>("format", "hpinfer result");
      root.add_attribute<std::int64_t>("format_version", 1);
      contents(root);
    });
  }

  std::string load_refusal() const {
    return refusal([&] { load(path); });
  }

  fs::path folder;
  fs::path path;
};

TEST_F(File, EveryMemberComesBack) {
  JobResult full;
  int counter = 0;
  fill(full, counter);
  full.format_version = records::current_format_version;
  full.deck = std::string(1'000'000, '#');
  for (const auto& result : {full, JobResult(), sample_result()}) {
    save(result, path);
    expect_same(result, load(path));
  }
}

TEST_F(File, RanksCostLittleEach) {
  const auto result = sample_result(16'384);
  save(result, path);
  // Four tests have a row of about 40 numbers for each rank, and one has the account's 16 too.
  EXPECT_LT(fs::file_size(path), 16'384 * 1700);
  expect_same(result.ranks, load(path).ranks);
}

TEST_F(File, MissingMembersKeepTheirDefaultsAndUnknownOnesAreIgnored) {
  write_by_hand([](const Group& root) {
    root.add_attribute("from_a_later_release", 1.5);
    root.add_group("ranks").add_column<std::string>("host", {"a", "b"}, "text");
    root.add_group("tests").add_group("0000").add_attribute("valid", true);
  });
  expect_same(JobResult{.ranks = {{.host = "a"}, {.host = "b"}}, .tests = {{.valid = true}}}, load(path));
}

TEST_F(File, BadFilesAreRefusedInOneLine) {
  EXPECT_THAT(load_refusal(), HasSubstr("résultat 1.h5: cannot read it: No such file"));
  EXPECT_THAT(refusal([&] { load(folder); }), HasSubstr("not a regular file"));
  for (const auto* text : {"", "[[test]]\nmodel = 'resnet50'\n"}) {
    write(text);
    EXPECT_THAT(load_refusal(), HasSubstr("not an HDF5 file"));
  }
  write_hdf5([](const Group& root) { root.add_attribute("energy", 1.0); });
  EXPECT_THAT(load_refusal(), HasSubstr("an HDF5 file, but not an hpinfer result"));
  save({.format_version = 99}, path);
  EXPECT_THAT(load_refusal(), HasSubstr("format version is 99"));
  write_by_hand([](const Group& root) {
    const auto ranks = root.add_group("ranks");
    ranks.add_column<std::int64_t>("rank", {0, 1}, "1");
    ranks.add_column<std::int64_t>("node", {0}, "1");
  });
  EXPECT_THAT(load_refusal(), HasSubstr("differ in length"));
}

TEST_F(File, ATruncatedCopyIsRefused) {
  save(sample_result(), path);
  const auto whole = contents(path);
  // Under 4 kB at the end may be unused.
  for (const auto size : {std::size_t{20}, std::size_t{600}, whole.size() / 2, whole.size() - 4096}) {
    write(whole.substr(0, size));
    EXPECT_THAT(load_refusal(), HasSubstr("truncated or damaged")) << size;
  }
}

TEST_F(File, AFailedSaveLeavesTheLastFileWhole) {
  save(JobResult(), path);
  const auto before = contents(path);
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit full_disk{1000, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full_disk);
  std::string message;
  try {
    save(sample_result(), path);
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  const auto checked = refusal([&] { check_writable(path, true); });
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(message, HasSubstr("File too large"));
  EXPECT_THAT(checked, HasSubstr("File too large"));
  EXPECT_TRUE(contents(path) == before);
}

TEST_F(File, ALinkStaysALink) {
  save(JobResult(), path);
  fs::create_symlink(path, folder / "latest.h5");
  save(sample_result(), folder / "latest.h5");
  EXPECT_EQ(load(path).tests.size(), 5);
}

TEST_F(File, AnUnusableOutputIsRefusedBeforehand) {
  const auto check = [](const fs::path& output, bool overwrite) {
    return refusal([&] { check_writable(output, overwrite); });
  };
  EXPECT_EQ(check(path, false), "accepted");
  EXPECT_TRUE(fs::is_empty(folder));
  write("earlier");
  EXPECT_THAT(check(path, false), HasSubstr("--overwrite"));
  EXPECT_EQ(check(path, true), "accepted");
  EXPECT_EQ(contents(path), "earlier");
  EXPECT_THAT(check(folder, true), HasSubstr("names a folder"));
  EXPECT_THAT(check(folder / "new/", true), HasSubstr("names a folder"));
  EXPECT_THAT(check(folder / "new/a.h5", true), HasSubstr("there is no folder"));
  EXPECT_THAT(check(folder / std::string(300, 'a'), true), HasSubstr("too long"));
  EXPECT_THAT(check("", true), HasSubstr("empty"));
  mkfifo((folder / "pipe").c_str(), 0600);
  EXPECT_THAT(check(folder / "pipe", true), HasSubstr("not a regular file"));

  // Root writes anywhere, but not while it acts as nobody. For other users this changes nothing.
  const auto as_user = [&](const fs::path& output) {
    const int user = setfsuid(65534);
    auto answer = check(output, true);
    setfsuid(user);
    return answer;
  };
  fs::permissions(folder, fs::perms::all);
  fs::permissions(path, fs::perms(0444));
  EXPECT_THAT(as_user(path), HasSubstr("Permission denied"));
  fs::permissions(folder, fs::perms(0555));
  EXPECT_THAT(as_user(folder / "new.h5"), HasSubstr("Permission denied"));
}

/// The unit in the row that names `member`, under the heading that names `group`.
std::string documented_unit(const std::string& group, const std::string& member) {
  std::ifstream manual(RESULTS_MANUAL);
  bool inside = false;
  for (std::string line; std::getline(manual, line);) {
    if (line.starts_with('#')) inside = line.find('`' + group + '`') != std::string::npos;
    const auto names_end = line.find(" | ");
    if (inside && line.starts_with('|') && line.find('`' + member + '`') < names_end) {
      return line.substr(names_end + 3, line.find(" |", names_end + 3) - names_end - 3);
    }
  }
  return "undocumented";
}

template <class T>
void expect_documented(const std::string& group, const std::string& name, const T& value) {
  if constexpr (std::is_same_v<T, std::optional<bool>>) {
    expect_documented(group, name, 0.0);  // in a column, which takes NaN
  } else if constexpr (is_optional<T> || is_vector<T>) {
    expect_documented(group, name, typename T::value_type());
  } else if constexpr (Record<T>) {
    if (!group.empty()) {
      EXPECT_EQ(documented_unit(group, name), "group") << name << " in " << group;
    }
    constexpr bool numbered =
        std::is_same_v<T, records::TestResult> || std::is_same_v<T, records::ProbeResult>;
    const char* const first_list = std::is_same_v<T, records::TestResult> ? "/tests/N" : "/probes/N";
    const std::string path = numbered ? first_list : (fs::path(group) / name).string();
    for_each_member(
        value, [&](const std::string& member, const auto& part) { expect_documented(path, member, part); });
  } else {
    std::string unit(std::is_arithmetic_v<T> ? unit_of(name) : "text");
    if (std::is_same_v<T, bool>) unit = "flag";
    if (std::is_same_v<T, double> && group == "/repeats") unit = "of the figure";
    if (name == "measured" || name == "expected") unit = "in unit";
    if (name == "required" && group == "/acceptance/terms") unit = "in unit";
    if (name == "measured" && group == "/acceptance/node_terms") unit = "of the term";
    EXPECT_EQ(documented_unit(group, name), unit) << name << " in " << group;
  }
}

TEST(Manual, DocumentsEveryMemberWithItsUnit) { expect_documented("", "/", JobResult()); }

}  // namespace
}  // namespace hpinfer::results
