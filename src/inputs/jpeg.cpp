#include "inputs/jpeg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

// These need <cstdio> before them, and the second needs the first.
#include <jpeglib.h>
//
#include <jerror.h>

#include "inputs/orientation.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

/// Real progressive files have about ten, and each costs a pass over the picture.
constexpr int most_scans = 500;

/// Adobe's inks are stored inverted. Pillow assumes that of every file, and uses no colour profile.
void cmyk_to_rgb(std::vector<std::uint8_t>& pixels) {
  const std::size_t count = pixels.size() / 4;
  for (std::size_t pixel = 0; pixel < count; ++pixel) {
    const unsigned light = pixels[4 * pixel + 3];
    for (std::size_t colour = 0; colour < 3; ++colour) {
      const unsigned ink = 255U - pixels[4 * pixel + colour];
      pixels[3 * pixel + colour] = static_cast<std::uint8_t>(light - (ink * light + 127) / 255);
    }
  }
  pixels.resize(3 * count);
}

/// libjpeg lets its callbacks leave by an exception.
[[noreturn]] void throw_broken(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  throw InputError(fmt::format("broken JPEG: {}", message.data()));
}

/// A negative level is a warning. Cameras write files that draw some of them and lose no pixel.
void refuse_damage(j_common_ptr decoder, int level) {
  constexpr std::array harmless{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(harmless, decoder->err->msg_code) == 0) throw_broken(decoder);
}

void limit_scans(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > most_scans)
    throw InputError(fmt::format("broken JPEG: it has more than {} scans", most_scans));
}

Picture decode(std::string_view jpeg) {
  if (jpeg.empty()) throw InputError("the file is empty");
  if (jpeg.starts_with("\x89PNG")) throw InputError("this is a PNG file; convert it to JPEG");
  if (!jpeg.starts_with("\xFF\xD8")) throw InputError("this is not a JPEG file");

  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = throw_broken;
  errors.emit_message = refuse_damage;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&decoder,
                                                                                  jpeg_destroy_decompress);
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(jpeg.data()), jpeg.size());
  jpeg_read_header(&decoder, TRUE);

  Picture picture{static_cast<int>(decoder.image_width), static_cast<int>(decoder.image_height)};
  if (std::int64_t{picture.width} * picture.height > max_picture_pixels) {
    throw InputError(fmt::format("it has {} x {} pixels, and the limit is {} million", picture.width,
                                 picture.height, max_picture_pixels / 1'000'000));
  }
  if (decoder.data_precision != 8)
    throw InputError(fmt::format("it has {} bits to a sample, not 8", decoder.data_precision));

  if (decoder.out_color_space != JCS_CMYK) decoder.out_color_space = JCS_RGB;
  jpeg_start_decompress(&decoder);
  const std::size_t row_bytes = std::size_t{decoder.output_width} * decoder.output_components;
  picture.rgb.resize(row_bytes * picture.height);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = &picture.rgb[row_bytes * decoder.output_scanline];
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  jpeg_finish_decompress(&decoder);
  if (decoder.out_color_space == JCS_CMYK) cmyk_to_rgb(picture.rgb);
  return picture;
}

}  // namespace

Picture decode_jpeg(std::string_view name, std::string_view jpeg) try {
  return upright(decode(jpeg), jpeg_orientation(jpeg));
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", name, error.what()));
}

}  // namespace hpinfer::inputs
