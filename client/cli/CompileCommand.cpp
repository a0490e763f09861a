#include "client/cli/Commands.h"
#include "client/cli/CompileFlags.h"
#include "client/cli/Console.h"
#include "client/cli/Destination.h"
#include "client/cli/Diagnostics.h"
#include "client/cli/Json.h"
#include "client/cli/ProgressLine.h"
#include "client/cli/Report.h"
#include "client/cli/Text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <deque>
#include <future>

namespace kiln {
namespace {

/// Enough to keep a large server busy. It also bounds the results that wait in memory for their turn to be written.
constexpr size_t kFilesInFlight = 32;

struct Arguments {
  std::vector<std::string> inputs;
  CompileFlags flags;
  std::string output;
  std::vector<std::string> kinds;
  bool json = false;
  bool explain = false;
};

struct Answer {
  absl::StatusOr<v1::CompileResponse> response;
  absl::Duration time;
  /// Empty unless a reproducer needs it.
  v1::CompileRequest request;
};

/// Compiles the inputs side by side. Printing and writing are done by the thread that calls `run`, in the inputs'
/// order.
class Batch {
public:
  Batch(Client &client, const Arguments &arguments, v1::CompileRequest prototype, Destination destination)
      : client(client), arguments(arguments), prototype(std::move(prototype)), destination(std::move(destination)),
        reproducers(arguments.flags.makeReproducers()), progress(arguments.inputs.size()) {}

  ExitStatus run() {
    const size_t count = arguments.inputs.size();
    std::deque<std::future<Answer>> inFlight;
    for (size_t index = 0; index < count; ++index) {
      while (inFlight.size() < std::min(kFilesInFlight, count - index))
        inFlight.push_back(std::async(count > 1 ? std::launch::async : std::launch::deferred, &Batch::compile, this,
                                      index + inFlight.size()));
      Answer answer = inFlight.front().get();
      inFlight.pop_front();
      progress.finish(index, [&] { deliver(arguments.inputs[index], std::move(answer)); });
    }
    return exitStatus;
  }

private:
  Answer compile(size_t index) {
    v1::CompileRequest request = prototype;
    if (absl::Status loaded = loadModule(arguments.inputs[index], request); !loaded.ok())
      return {.response = loaded};
    absl::Time start = absl::Now();
    Answer answer{.response = client.compile(request, progress.observe(index, request.file_name()))};
    answer.time = absl::Now() - start;
    if (absl::Status error = answer.response.status(); absl::IsResourceExhausted(error))
      answer.response = withRequestId(
          absl::ResourceExhaustedError(absl::StrCat(escapeText(request.file_name()), ": ", error.message())),
          getRequestId(error));
    if (answer.response.ok() && needsReproducer(*answer.response))
      answer.request = std::move(request);
    return answer;
  }

  void deliver(const std::string &input, Answer answer) {
    if (!answer.response.ok()) {
      fail(answer.response.status());
      answer.response = describeFailure(getInputName(input), answer.response.status());
    } else {
      if (arguments.explain)
        printMessage(formatExplanation(getInputName(input), *answer.response));
      printMessage(formatDiagnostics(*answer.response, wantsColor()) + formatFault(*answer.response));
      printMessage(reproducers.save(answer.request, *answer.response));
      raiseExitStatus(getExitStatus(answer.response->outcome()));
    }
    if (answer.response->outcome() == v1::OUTCOME_SUCCEEDED) {
      if (absl::StatusOr<Destination::Paths> paths = destination.write(input, *answer.response); paths.ok())
        printMessage(formatSummary(*answer.response, answer.time, *paths));
      else
        fail(paths.status());
    }
    if (arguments.json)
      raiseExitStatus(printOutput(formatResponse(*std::move(answer.response))));
  }

  /// A wrong target or a dead server is the same error for every input, and is reported once.
  void fail(const absl::Status &error) {
    if (reported.emplace(error.message()).second)
      raiseExitStatus(reportError(error));
  }

  void raiseExitStatus(ExitStatus status) { exitStatus = std::max(exitStatus, status); }

  Client &client;
  const Arguments &arguments;
  const v1::CompileRequest prototype;
  const Destination destination;
  Reproducers reproducers;
  ProgressLine progress;
  std::set<std::string> reported;
  ExitStatus exitStatus = ExitStatus::Done;
};

/// The IR after a stage is for reading, so it is printed if it is the only artifact.
std::string chooseOutput(const Arguments &arguments, const v1::CompileRequest &request) {
  const bool isOneIr = request.kinds_size() == 1 && request.kinds(0) == v1::ARTIFACT_KIND_IR &&
                       arguments.inputs.size() == 1 && request.targets_size() <= 1;
  return arguments.output.empty() && isOneIr && !arguments.json ? std::string(kStandardStream) : arguments.output;
}

ExitStatus runCompile(Client &client, const Arguments &arguments) {
  absl::StatusOr<v1::CompileRequest> request = arguments.flags.makeRequest(CompileFlags::Purpose::Ship);
  if (!request.ok())
    return reportFlagError(request.status());
  request->set_explain(arguments.explain);
  for (const std::string &name : arguments.kinds) {
    absl::StatusOr<v1::ArtifactKind> kind = parseKind(name);
    if (!kind.ok())
      return reportError(kind.status());
    request->add_kinds(*kind);
  }
  if (arguments.kinds.empty() && request->options().jit() != v1::JIT_UNSPECIFIED)
    request->add_kinds(v1::ARTIFACT_KIND_LIBRARY);
  if (arguments.kinds.empty() && !request->options().stage().empty())
    request->add_kinds(v1::ARTIFACT_KIND_IR);
  if (arguments.json && arguments.output == kStandardStream)
    return reportError(absl::InvalidArgumentError("--json and -o - cannot both have standard output"));
  absl::StatusOr<Destination> destination = Destination::create(chooseOutput(arguments, *request), arguments.inputs);
  if (!destination.ok())
    return reportError(destination.status());
  return Batch(client, arguments, *std::move(request), *std::move(destination)).run();
}

} // namespace

void addCompileCommand(Command &program) {
  Command &command = program.addSubcommand("compile", "Compile modules for one or more targets");
  auto arguments = std::make_shared<Arguments>();
  command.addOperands("FILE", arguments->inputs, "MLIR as text or bytecode; - is standard input");
  command.addOption("-o,--output", "DIR/|FILE", arguments->output,
                    "A folder (by default, this one), or a file or - for one artifact; a header goes beside it");
  command.addList("--emit", "KIND", arguments->kinds, absl::StrJoin(getKindNames(), ", ") + "; by default, binary");
  command.addFlag("--json", arguments->json, "Print each reply as one line of JSON, without the binaries");
  command.addFlag("--explain", arguments->explain, "Say for each target why it was not in the cache");
  arguments->flags.addTo(command);
  command.setAction([arguments](Client &client) { return runCompile(client, *arguments); });
}

} // namespace kiln
