// Prints the table of docs/using/acceptance.md: how often acceptance errs on simulated fleets.
#include <fmt/format.h>

#include "simulated_fleet.hpp"

namespace {

void print_row(std::string_view scatter, const SimulatedFleet& fleet) {
  const auto [failed, warned, found] = fleet.try_fleets(2000);
  fmt::print("| {} | {} | {:.2f}% | {:.1f}% | {:.2f}% |\n", scatter, fleet.gpus, 100 * failed, 100 * warned,
             100 * found);
}

}  // namespace

int main() {
  fmt::print("| Scatter | GPUs | Healthy fleets that FAIL | That WARN | A GPU 15% slow is named |\n");
  fmt::print("|---|---|---|---|---|\n");
  for (const int gpus : {8, 64, 512, 4096}) print_row("Gaussian", {.gpus = gpus});
  for (const int gpus : {8, 4096})
    print_row("Gaussian, anew for each of 12 figures", {.gpus = gpus, .figures = 12});
  for (const int gpus : {8, 64, 512, 4096}) print_row("Heavy-tailed", {.gpus = gpus, .heavy_tailed = true});
}
