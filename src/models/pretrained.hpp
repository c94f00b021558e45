#pragma once

#include <filesystem>
#include <memory>

#include "models/model.hpp"

namespace hpinfer::models {

/// The ResNet, BERT, Llama or GPT-J in a Hugging Face folder. Throws InputError.
std::unique_ptr<Model> open_pretrained(const std::filesystem::path& folder, const TestSettings& settings);

/// Throws InputError if the config.json in `folder` alone shows that `open_pretrained` would.
void check_config(const std::filesystem::path& folder);

}  // namespace hpinfer::models
