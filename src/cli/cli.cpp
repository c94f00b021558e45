#include "cli/cli.hpp"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <span>
#include <sstream>

#include "cli/model_list.hpp"
#include "job/job.hpp"
#include "job/launch_checks.hpp"
#include "ranks/build_info.hpp"
#include "ranks/team.hpp"
#include "records/console.hpp"
#include "records/errors.hpp"
#include "records/keys.hpp"
#include "records/text.hpp"
#include "results/file.hpp"
#include "results/json.hpp"
#include "results/junit.hpp"
#include "results/report.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::cli {
namespace {

constexpr const char* examples = R"(Examples:
  mpirun -np 4 --bind-to none hpinfer run inputs/demo.toml
  hpinfer run --model resnet50 --batch 32,64,128 --duration 20 -o sweep.h5
  srun hpinfer run --model bert-large --scenario server --duration 60
  hpinfer run --model delay --service-time 5 --scenario server --rate 100
  hpinfer run --endpoint http://localhost:8000 --protocol openai --concurrency 1,8,64
  hpinfer run --model microsoft/resnet-50 --inputs val/ --labels val_map.txt --mode accuracy
  srun hpinfer run --probe gemm,links,collectives --duration 5
  srun hpinfer run inputs/acceptance.toml -o new.h5 --baseline old.h5 --junit new.xml
  srun hpinfer run inputs/official.toml -o official.h5 --resume
  srun hpinfer run --model llama3.1-8b --scenario users --concurrency 512 --think-time 5 --duration 60
  hpinfer run inputs/curve.toml --dry-run --plan-for 16x4:80
  hpinfer show sweep.h5 --json

Exit status: 0 all valid; 1 a test is invalid, or acceptance failed or is incomplete; 2 bad input;
3 the run broke; 4 stopped early, results saved.)";

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1)->allow_extras()->footer(examples);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.set_version_flag("--version", "hpinfer " + ranks::build_info().front().value);

    run_ = app_.add_subcommand("run", "Run tests, under mpirun or srun, or alone as one rank");
    run_->add_option("deck", job_.request.deck_path, "The tests, in TOML; options override it")
        ->type_name("FILE");
    auto* output = run_->add_option("-o,--output", job_.output, "The result file [hpinfer-TIME.h5]")
                       ->type_name("FILE.h5");
    auto* overwrite =
        run_->add_flag("--overwrite", job_.overwrite, "Replace the result file if there is one");
    run_->add_flag("--resume", job_.resume,
                   "Run only what the result file lacks; all, if there is no file yet")
        ->needs(output)
        ->excludes(overwrite);
    run_->add_option("--baseline", job_.request.baseline, "Turn acceptance on, and compare with this result")
        ->type_name("FILE.h5");
    run_->add_option("--junit", job_.junit, "Also write the runs and the acceptance checks as JUnit XML")
        ->type_name("FILE.xml");
    run_->add_option("--predictions", job_.predictions,
                     "Also write the predictions of accuracy mode as JSON Lines")
        ->type_name("FILE.jsonl");
    run_->add_option("--user-conf", job_.request.user_conf_path,
                     "MLPerf's user.conf; it overrides the deck, and options override it")
        ->type_name("FILE");
    run_->add_option("--mlperf-logs", job_.mlperf_logs,
                     "Also write a summary of each run there, in the layout of LoadGen's")
        ->type_name("DIR");
    auto* dry_run = run_->add_flag("--dry-run", job_.dry_run,
                                   "Print the tests, their memory and their time, and run nothing");
    run_->add_option("--plan-for", job_.plan_for,
                     "Make the dry run for a job that is not running, as in 16x4:80")
        ->type_name("NODESxGPUS[:GB]")
        ->needs(dry_run);

    show_ = app_.add_subcommand("show", "Print the report of a result file");
    show_->add_option("file", shown_file_, "A result file")->type_name("FILE.h5")->required();
    auto* json = show_->add_flag("--json", json_, "Print JSON");
    auto* junit = show_->add_flag("--junit", junit_, "Print JUnit XML")->excludes(json);
    auto* predictions =
        show_->add_flag("--predictions", predictions_, "Print the predictions of accuracy mode as JSON Lines")
            ->excludes(json, junit);
    auto* exclude =
        show_->add_flag("--exclude", exclude_, "Print only the suspects' hosts, for sbatch --exclude")
            ->excludes(json, junit, predictions);
    const auto be_brief = [this] { job_.length = results::ReportLength::brief; };
    const char* const brief = "Print only the header, the results, their limits, the notes and the verdict";
    run_->add_flag_callback("--brief", be_brief, brief);
    show_->add_flag_callback("--brief", be_brief, brief)->excludes(json, junit, predictions, exclude);

    check_ =
        app_.add_subcommand("check", "Check every op against the reference, the transports and the meters");
    list_ = app_.add_subcommand("list", "List the models, their precisions and their memory needs");
    list_->add_flag("--keys", keys_, "Print the test keys and their effects instead, as JSON");
    for (CLI::App* command : {run_, check_})
      command->add_flag("--force", job_.force, "Only warn of a shared GPU, a bad binding or too little time");

    const std::vector<std::string> check_keys{"backend",  "transport", "precision", "attention_precision",
                                              "kv_cache", "devices",   "timeout"};
    for (const records::Key& key : records::keys()) {
      add_key(*run_, key, "Test options (each is also a deck key; a list with commas makes a sweep)");
      if (std::ranges::count(check_keys, key.name) > 0) add_key(*check_, key, "OPTIONS");
    }
  }

  int run(std::span<char*> arguments) {
    try {
      app_.parse(static_cast<int>(arguments.size()), arguments.data());
      refuse_leftovers();
    } catch (const CLI::Success& done) {
      std::ostringstream text;
      app_.exit(done, text);
      return once("--help or --version", [&] {
        records::print(text.str());
        return records::exit_valid;
      });
    } catch (const CLI::ParseError& error) {
      return once(error.what(),
                  [&]() -> int { throw InputError(fmt::format("{} (see --help)", error.what())); });
    }
    job_.command = fmt::to_string(fmt::join(arguments, " "));
    if (*run_) return job::run_job(job_);
    if (*check_) {
      // The plan needs a model, and one to which a precision applies.
      job_.request.options["model"] = "llama-tiny";
      return job::run_check(job_);
    }
    return once("show or list", [&] { return print(); });
  }

 private:
  void add_key(CLI::App& command, const records::Key& key, const std::string& group) {
    const auto keep = [this, &key](const std::string& text) {
      job_.request.options[std::string(key.name)] = text;
    };
    command.add_option_function<std::string>(key.flag(), keep, std::string(key.help))
        ->type_name(std::string(key.hint))
        ->group(group);
  }

  void refuse_leftovers() {
    const std::vector<std::string> words = app_.remaining(true);
    if (words.empty()) return;
    const std::string word = words.front().substr(0, words.front().find('='));
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    std::vector<std::string> choices;
    if (chosen.empty()) {
      for (const CLI::App* command : {run_, show_, check_, list_}) choices.push_back(command->get_name());
    } else if (word.starts_with('-')) {
      for (const CLI::Option* option : chosen.front()->get_options()) {
        for (const std::string& name : option->get_lnames()) choices.push_back("--" + name);
      }
    } else {
      throw CLI::ValidationError(
          fmt::format("'{}' is one argument too many; a list takes commas, and no spaces", word));
    }
    throw CLI::ValidationError(fmt::format("unknown {} '{}'; did you mean '{}'?",
                                           chosen.empty() ? "command" : "option", word,
                                           records::nearest(word, choices)));
  }

  [[nodiscard]] std::string shown(const JobResult& result) const {
    if (json_) return results::to_json(result);
    if (junit_) return results::to_junit(result);
    if (predictions_) {
      if (std::ranges::none_of(result.tests,
                               [](const TestResult& test) { return test.accuracy.has_value(); }))
        throw InputError(shown_file_ + ": it has no run in accuracy mode, and so no predictions");
      return results::predictions_as_json_lines(result);
    }
    if (!exclude_) return results::report(result, job_.length);
    if (!result.acceptance)
      throw InputError(shown_file_ + ": its job had no [accept], so it names no suspects");
    return results::printable(result.acceptance->exclude) + '\n';
  }

  int print() const {
    if (*list_) {
      records::print(keys_ ? results::keys_as_json() : list_models());
    } else if (*show_) {
      records::print(shown(results::load(shown_file_)));
    } else {
      records::say(app_.help());
      return records::exit_bad_input;
    }
    return records::exit_valid;
  }

  /// Under a launcher, every rank gets here; only one should speak.
  int once(const std::string& command, const std::function<int()>& action) const {
    // A login node, or an interactive job's shell, may not allow MPI to start.
    if (job::launched_ranks() == 1) return action();
    return ranks::Team::run(job::start_timeout_s(job_), [&](ranks::Team& team) {
      job::check_same_program(team, command);
      int status = 0;
      team.agree("reading the command line", [&] { status = team.leads() ? action() : 0; });
      return static_cast<records::ExitStatus>(status);
    });
  }

  CLI::App app_{"Measures a system as a distributed inference service, and checks its answers.", "hpinfer"};
  CLI::App* run_;
  CLI::App* show_;
  CLI::App* check_;
  CLI::App* list_;
  job::JobOptions job_;
  std::string shown_file_;
  bool keys_ = false;
  bool json_ = false;
  bool junit_ = false;
  bool predictions_ = false;
  bool exclude_ = false;
};

}  // namespace

int dispatch(int argc, char** argv) {
  records::reserve_standard_streams();
  try {
    return CommandLine().run({argv, static_cast<std::size_t>(argc)});
  } catch (const std::exception& error) {
    records::say(fmt::format("hpinfer: {}", error.what()));
    return dynamic_cast<const InputError*>(&error) ? records::exit_bad_input : records::exit_broken;
  }
}

}  // namespace hpinfer::cli
