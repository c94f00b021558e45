#pragma once

#include <filesystem>
#include <string>

#include "plan/section.hpp"

namespace hpinfer::plan {

/// Expands a leading ~. What is not in the working folder may be `beside` the deck.
std::string resolve_path(const std::string& name, const std::filesystem::path& beside);

/// The proper spelling of a built-in model, or else a path.
std::string resolve_model_name(const std::string& name, const std::filesystem::path& beside);

/// Gives built-in models their own spelling, expands ~, and finds files that lie in `beside`.
void resolve_model_names(Section& section, const std::filesystem::path& beside);

}  // namespace hpinfer::plan
