#include "cli/model_list.hpp"

#include <fmt/ranges.h>

#include "models/pretrained.hpp"
#include "preflight/model_split.hpp"
#include "records/text.hpp"

namespace hpinfer::cli {
namespace {

std::size_t memory_needed(const models::Model& model, kernels::DataType type, int batch) {
  const models::Decoder* decoder = model.decoder();
  if (decoder == nullptr) return engine::device_bytes_needed(model, type, batch);
  const int pages = batch * models::pages_for(decoder->typical_request_tokens());
  return engine::decoder_bytes_needed(model, type, {}, {batch, preflight::step_rows(true), pages});
}

std::string default_bounds(const models::Model& model) {
  const load::Bounds bounds = *server_bounds(model, records::Bounds::server);
  return bounds.latency_ms ? fmt::format("{:g}", *bounds.latency_ms)
                           : fmt::format("{:g}, {:g}", *bounds.ttft_ms, *bounds.tpot_ms);
}

std::string model_row(const models::BuiltinModel& builtin) {
  const auto model = models::open_model({.model = builtin.name});
  const auto memory = [&](kernels::DataType type, int batch) {
    return records::format_bytes(memory_needed(*model, type, batch));
  };
  return fmt::format("{:<16}{:>10.1f} M{:>12}{:>11}{:>11}{:>11}   {}\n", builtin.name,
                     static_cast<double>(model->parameters()) * 1e-6, default_bounds(*model),
                     memory(kernels::DataType::fp16, 1), memory(kernels::DataType::fp16, 64),
                     memory(kernels::DataType::fp32, 64), builtin.description);
}

std::string backend_row(std::string_view name, kernels::Backend& backend) {
  std::vector<std::string_view> precisions;
  for (const kernels::DataType type : backend.precisions()) precisions.emplace_back(name_of(type));
  return fmt::format("{:<12}{} ({})\n", name, fmt::join(precisions, ", "), backend.device().info().name);
}

}  // namespace

std::string list_models() {
  std::string text =
      fmt::format("{:40}{:>33}\n{:<16}{:>12}{:>12}{:>11}{:>11}{:>11}\n", "", "memory by precision and batch",
                  "Model", "parameters", "bound, ms", "16-bit, 1", "16-bit, 64", "fp32, 64");
  for (const models::BuiltinModel& builtin : models::builtin_models()) text += model_row(builtin);
  text += "Two bounds are those on TTFT and TPOT. A language model can be split over ranks.\n";
  text += fmt::format(
      "A Hugging Face folder or cached model ID loads its real weights. Its model_type is one of:\n{}\n",
      fmt::join(models::model_types(), ", "));

  text += "\nBackend     precisions on this machine, the default first\n";
  const kernels::GpuSurvey survey = kernels::visible_gpus();
  text += survey.gpus.empty() ? fmt::format("{:<12}none: {}\n", "cuda", survey.problem)
                              : backend_row("cuda", *kernels::open_cuda(0));
  text += kernels::built_with_cpu()
              ? backend_row("cpu", *kernels::open_cpu(1))
              : fmt::format("{:<12}none: this hpinfer was built without oneDNN\n", "cpu");
  return text + backend_row("reference", *kernels::open_reference(1));
}

}  // namespace hpinfer::cli
