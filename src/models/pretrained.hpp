#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "models/model.hpp"

namespace hpinfer::models {

/// Those that a config.json may have.
std::vector<std::string> model_types();

/// The model in a Hugging Face folder. Throws InputError.
std::unique_ptr<Model> open_pretrained(const std::filesystem::path& folder, const TestSettings& settings);

/// Throws InputError if the config.json in `folder` alone shows that `open_pretrained` would.
void check_config(const std::filesystem::path& folder);

}  // namespace hpinfer::models
