// The little of HDF5 that results need, so that one file alone includes its headers.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace HighFive {
class File;
class Group;
}  // namespace HighFive

namespace hpinfer::results {

/// An open group. `Stored` is bool, std::int64_t, double or std::string. What is absent reads as empty.
class Group {
 public:
  explicit Group(HighFive::Group group);

  [[nodiscard]] Group add_group(const std::string& name) const;
  template <class Stored>
  void add_attribute(const std::string& name, const Stored& value) const;
  template <class Stored>
  void add_column(const std::string& name, const std::vector<Stored>& values, std::string_view units) const;
  /// The attribute, column or group of that name, if there is one.
  void remove(const std::string& name) const;

  /// The count of its columns and groups.
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::optional<Group> group(const std::string& name) const;
  template <class Stored>
  [[nodiscard]] std::optional<Stored> attribute(const std::string& name) const;
  template <class Stored>
  [[nodiscard]] std::optional<std::vector<Stored>> column(const std::string& name) const;

 private:
  std::shared_ptr<HighFive::Group> group_;
};

using RootVisitor = std::function<void(const Group&)>;

/// An open file in memory, where HDF5 meets no write that fails: it recovers badly from one.
class Hdf5Image {
 public:
  Hdf5Image();
  ~Hdf5Image();
  Hdf5Image(const Hdf5Image&) = delete;
  Hdf5Image& operator=(const Hdf5Image&) = delete;

  [[nodiscard]] Group root() const;
  /// A whole file, until the next change. It is marked as open, which readers ignore in the 1.8 format.
  [[nodiscard]] std::span<const std::byte> bytes();

 private:
  std::vector<std::byte> bytes_;
  std::unique_ptr<HighFive::File> file_;
};

/// Takes no lock, and prints no error: it throws.
void read_hdf5(const std::filesystem::path& path, const RootVisitor& read);

bool starts_as_hdf5(const std::filesystem::path& path);

}  // namespace hpinfer::results
