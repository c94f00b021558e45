// The little of HDF5 that results need, so that one file alone includes its headers.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace HighFive {
class Group;
}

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

  [[nodiscard]] std::optional<Group> group(const std::string& name) const;
  template <class Stored>
  [[nodiscard]] std::optional<Stored> attribute(const std::string& name) const;
  template <class Stored>
  [[nodiscard]] std::optional<std::vector<Stored>> column(const std::string& name) const;

 private:
  std::shared_ptr<HighFive::Group> group_;
};

using RootVisitor = std::function<void(const Group&)>;

/// The bytes of a file whose root `fill` writes. It is built in memory, because HDF5 recovers badly from a
/// write that fails.
std::vector<std::byte> make_hdf5(const RootVisitor& fill);

/// Takes no lock, and prints no error: it throws.
void read_hdf5(const std::filesystem::path& path, const RootVisitor& read);

bool starts_as_hdf5(const std::filesystem::path& path);

}  // namespace hpinfer::results
