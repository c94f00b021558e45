// Digests that tell one input from another by its contents. They guard against mistakes, not against forgery.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "models/dataset.hpp"
#include "preflight/ready_test.hpp"
#include "records/result.hpp"

namespace hpinfer::preflight {

/// Of the files' sizes and contents. Past 1 GiB in all, evenly spaced parts of each stand for it.
std::string digest_files(const std::vector<std::filesystem::path>& files,
                         const std::function<void()>& heartbeat);

/// Of the samples as they were read, so that line ends and spacing make no difference. Of a folder: all
/// names, and the contents of up to 2,048 images.
std::string digest_samples(const models::Dataset& dataset, const std::function<void()>& heartbeat);
std::string digest_labels(const models::Dataset& dataset);

/// Those of all the tests, each once.
std::vector<records::InputDigest> input_digests(std::span<const ReadyTest> tests);

/// A line for each, to compare and to show. A baseline goes without its name, since it may have moved.
std::vector<std::string> digest_lines(std::span<const records::InputDigest> inputs);

}  // namespace hpinfer::preflight
