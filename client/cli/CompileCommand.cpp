#include "client/cli/Commands.h"
#include "client/cli/CompileFlags.h"
#include "client/cli/Console.h"
#include "client/cli/Destination.h"
#include "client/cli/Diagnostics.h"
#include "client/cli/Json.h"
#include "client/cli/ProgressLine.h"
#include "client/cli/Text.h"

#include <absl/strings/str_format.h>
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
};

struct Answer {
  absl::StatusOr<v1::CompileResponse> response;
  absl::Duration time;
};

const char *describeSource(v1::Source source) {
  switch (source) {
  case v1::SOURCE_COMPILED:
    return "compiled";
  case v1::SOURCE_JOINED:
    return "joined";
  case v1::SOURCE_MEMORY:
    return "memory cache";
  case v1::SOURCE_DISK:
    return "disk cache";
  default:
    return "cache";
  }
}

std::string formatSummary(const Answer &answer, const Destination::Paths &paths) {
  double milliseconds = absl::ToDoubleMilliseconds(answer.time);
  std::string time = absl::StrFormat("%.*f ms", milliseconds < 10 ? 1 : 0, milliseconds);
  Table rows;
  for (const auto *results : {&answer.response->results(), &answer.response->bundles()}) {
    for (const v1::Result &result : *results)
      rows.push_back({result.target(), describeSource(result.source()), time, absl::StrJoin(paths[rows.size()], " ")});
  }
  return formatTable(rows);
}

/// Stands in for the response of a call that failed, so that `--json` prints one line for every input.
v1::CompileResponse describeFailure(const std::string &input, const absl::Status &error) {
  v1::CompileResponse response;
  v1::Diagnostic &diagnostic = *response.add_diagnostics();
  diagnostic.set_severity(v1::SEVERITY_ERROR);
  diagnostic.set_message(escapeInvalidUtf8(std::string(error.message())));
  diagnostic.mutable_location()->set_file(getInputName(input));
  return response;
}

/// Compiles the inputs side by side. Printing and writing are done by the thread that calls `run`, in the inputs'
/// order.
class Batch {
public:
  Batch(Client &client, const Arguments &arguments, v1::CompileRequest prototype, Destination destination)
      : client(client), arguments(arguments), prototype(std::move(prototype)), destination(std::move(destination)),
        progress(arguments.inputs.size()) {}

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
    Answer answer{.response = client.compile(request, {.onProgress = progress.observe(index, request.file_name())})};
    answer.time = absl::Now() - start;
    if (absl::IsResourceExhausted(answer.response.status()))
      answer.response = absl::ResourceExhaustedError(
          absl::StrCat(escapeText(request.file_name()), ": ", answer.response.status().message()));
    return answer;
  }

  void deliver(const std::string &input, Answer answer) {
    if (!answer.response.ok()) {
      fail(answer.response.status());
      answer.response = describeFailure(input, answer.response.status());
    } else {
      printMessage(formatDiagnostics(*answer.response, wantsColor()));
      raiseExitStatus(getExitStatus(answer.response->outcome()));
    }
    if (answer.response->outcome() == v1::OUTCOME_SUCCEEDED) {
      if (absl::StatusOr<Destination::Paths> paths = destination.write(input, *answer.response); paths.ok())
        printMessage(formatSummary(answer, *paths));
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
  arguments->flags.addTo(command);
  command.setAction([arguments](Client &client) { return runCompile(client, *arguments); });
}

} // namespace kiln
