#pragma once

#include "models/config_file.hpp"
#include "models/decoder_config.hpp"

namespace hpinfer::models {

/// Throws InputError, which names the key, for what the file asks for and hpinfer lacks.
DecoderConfig read_decoder_config(const ConfigFile& config, Family family);

}  // namespace hpinfer::models
