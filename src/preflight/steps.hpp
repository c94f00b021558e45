// The steps that make a test ready. Those that take a `plan::Test` throw InputError, with the key at fault.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "preflight/ready_test.hpp"
#include "preflight/site.hpp"

namespace hpinfer::preflight {

records::Precision precision_of(kernels::DataType type);

/// Settles the backend and the transport. Returns the precisions that this rank has, the default first.
std::vector<kernels::DataType> choose_device(const Site& where, const plan::Test& test, PlannedTest& ready);

models::Precision choose_precision(const plan::Test& test, std::span<const kernels::DataType> offered,
                                   PlannedTest& ready);

/// Chooses between batch and token serving, and sets the cell, the largest batch and the memory needs of a
/// test that has its model, backend and precision.
void fit_to_memory(const Site& where, const plan::Test& test, RankTest& ready);

/// The layouts that "all" stands for. `ready` was made from `test`, which has "auto" in its place.
std::vector<models::ParallelLayout> layouts_to_sweep(const Site& where, const plan::Test& test,
                                                     RankTest ready);

/// Sets the trace, and the rate and the duration that follow from it. `model` may be null.
void add_trace(const plan::Test& test, const models::Model* model, ServedTest& ready);

/// The test's model; null if it is only a name on the servers.
std::unique_ptr<models::Model> open_if_known(const plan::Test& test);

/// Completes `ready`. `decided` is what rank 0 made of the test, or null on rank 0. For a dry run, no
/// server is asked.
void check_http_test(const Site& where, const plan::Test& test, const TestSettings* decided, HttpTest& ready);

/// Collective. Throws AgreedError if only some ranks have the token, or the weights.
void check_ranks_agree(const ranks::Team& team, const HttpTest& test);

/// Where the settings alone show too few requests for early stopping: a note with the duration to use.
std::optional<std::string> foresee_request_shortage(const ReadyTest& test, int ranks);

}  // namespace hpinfer::preflight
