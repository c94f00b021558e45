#include "results/hdf5.hpp"

#include <fmt/format.h>
#include <hdf5.h>

#include <algorithm>
#include <highfive/highfive.hpp>
#include <stdexcept>

#include "results/file.hpp"

namespace hpinfer::results {
namespace {

void check(herr_t status, const char* call) {
  if (status < 0) throw std::runtime_error(fmt::format("{} failed", call));
}

/// Keeps the file in a vector that outlives it. H5Fget_file_image is no substitute: in HDF5 1.14.6 it leaves
/// the superblock with a wrong checksum.
struct InMemory {
  std::vector<std::byte>* image;

  static void* resize(void* /*old*/, std::size_t size, H5FD_file_image_op_t /*why*/, void* owner) noexcept {
    auto& bytes = *static_cast<std::vector<std::byte>*>(owner);
    try {
      bytes.resize(size);
    } catch (const std::exception&) {
      return nullptr;
    }
    return bytes.data();
  }

  void apply(hid_t list) const {
    H5FD_file_image_callbacks_t callbacks{.image_realloc = resize,
                                          .image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; },
                                          .udata_copy = [](void* owner) { return owner; },
                                          .udata_free = [](void*) { return 0; },
                                          .udata = image};
    check(H5Pset_fapl_core(list, 1, false), "H5Pset_fapl_core");
    check(H5Pset_file_image_callbacks(list, &callbacks), "H5Pset_file_image_callbacks");
  }
};

struct NoLocks {
  static void apply(hid_t list) { check(H5Pset_file_locking(list, false, true), "H5Pset_file_locking"); }
};

/// HDF5 ends a string at its first NUL.
std::string without_nul(std::string text) {
  std::ranges::replace(text, '\0', ' ');
  return text;
}

/// Fixed-length strings, unlike variable-length ones, compress: a column of ranks is mostly repetition.
HighFive::DataSet create_column(HighFive::Group& group, const std::string& name,
                                std::vector<std::string> values) {
  constexpr hsize_t chunk_rows = 1024;
  std::size_t width = 1;
  for (auto& value : values) {
    value = without_nul(std::move(value));
    width = std::max(width, value.size());
  }
  HighFive::DataSetCreateProps properties;
  if (values.size() >= chunk_rows) {
    properties.add(HighFive::Chunking({chunk_rows}));
    properties.add(HighFive::Deflate(1));
  }
  const HighFive::FixedLengthStringType type(width, HighFive::StringPadding::NullPadded,
                                             HighFive::CharacterSet::Utf8);
  auto dataset = group.createDataSet(name, HighFive::DataSpace(values.size()), type, properties);
  if (!values.empty()) dataset.write(values);
  return dataset;
}

template <class Number>
HighFive::DataSet create_column(HighFive::Group& group, const std::string& name,
                                const std::vector<Number>& values) {
  return group.createDataSet(name, values);
}

}  // namespace

Group::Group(HighFive::Group group) : group_(std::make_shared<HighFive::Group>(std::move(group))) {}

Group Group::add_group(const std::string& name) const { return Group(group_->createGroup(name)); }

template <class Stored>
void Group::add_attribute(const std::string& name, const Stored& value) const {
  if constexpr (std::is_same_v<Stored, std::string>) {
    group_->createAttribute(name, without_nul(value));
  } else {
    group_->createAttribute(name, value);
  }
}

template <class Stored>
void Group::add_column(const std::string& name, const std::vector<Stored>& values,
                       std::string_view units) const {
  create_column(*group_, name, values).createAttribute("units", std::string(units));
}

void Group::remove(const std::string& name) const {
  if (group_->hasAttribute(name)) group_->deleteAttribute(name);
  if (group_->exist(name)) group_->unlink(name);
}

std::size_t Group::size() const { return group_->getNumberObjects(); }

std::optional<Group> Group::group(const std::string& name) const {
  if (!group_->exist(name)) return std::nullopt;
  return Group(group_->getGroup(name));
}

template <class Stored>
std::optional<Stored> Group::attribute(const std::string& name) const {
  if (!group_->hasAttribute(name)) return std::nullopt;
  return group_->getAttribute(name).read<Stored>();
}

template <class Stored>
std::optional<std::vector<Stored>> Group::column(const std::string& name) const {
  if (!group_->exist(name)) return std::nullopt;
  const auto dataset = group_->getDataSet(name);
  if (dataset.getElementCount() == 0) return std::vector<Stored>();
  auto values = dataset.read<std::vector<Stored>>();
  if constexpr (std::is_same_v<Stored, std::string>) {
    for (auto& padded : values) padded.resize(std::min(padded.size(), padded.find('\0')));
  }
  return values;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define HPINFER_STORE_AS(Stored)                                                                           \
  template void Group::add_attribute(const std::string&, const Stored&) const;                             \
  template void Group::add_column(const std::string&, const std::vector<Stored>&, std::string_view) const; \
  template std::optional<Stored> Group::attribute(const std::string&) const;                               \
  template auto Group::column(const std::string&) const -> std::optional<std::vector<Stored>>
// NOLINTEND(bugprone-macro-parentheses)
HPINFER_STORE_AS(bool);
HPINFER_STORE_AS(std::int64_t);
HPINFER_STORE_AS(double);
HPINFER_STORE_AS(std::string);

Hdf5Image::Hdf5Image() {
  const HighFive::SilenceHDF5 silence;
  HighFive::FileAccessProps access;
  access.add(InMemory{&bytes_});
  // The 1.8 format has checksums on its metadata, and every reader in use knows it.
  access.add(HighFive::FileVersionBounds(H5F_LIBVER_V18, H5F_LIBVER_V18));
  file_ = std::make_unique<HighFive::File>(fmt::format("hpinfer result in memory at {}", fmt::ptr(this)),
                                           HighFive::File::Truncate, access);
}

Hdf5Image::~Hdf5Image() = default;

Group Hdf5Image::root() const { return Group(file_->getGroup("/")); }

std::span<const std::byte> Hdf5Image::bytes() {
  file_->flush();
  return bytes_;
}

void read_hdf5(const std::filesystem::path& path, const RootVisitor& read) {
  const HighFive::SilenceHDF5 silence;
  HighFive::FileAccessProps access;
  access.add(NoLocks());
  const HighFive::File file(path, HighFive::File::ReadOnly, access);
  read(Group(file.getGroup("/")));
}

bool starts_as_hdf5(const std::filesystem::path& path) {
  const HighFive::SilenceHDF5 silence;
  return H5Fis_hdf5(path.c_str()) > 0;
}

std::string hdf5_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  check(H5get_libversion(&major, &minor, &release), "H5get_libversion");
  return fmt::format("{}.{}.{}", major, minor, release);
}

}  // namespace hpinfer::results
