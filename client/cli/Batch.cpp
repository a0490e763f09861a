#include "client/cli/Batch.h"

#include "client/cli/CompileFlags.h"
#include "client/cli/ProgressLine.h"
#include "client/cli/Text.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <deque>
#include <future>

namespace kiln {

void compileFiles(Client &client, const v1::CompileRequest &prototype, const std::vector<std::string> &paths,
                  size_t width, absl::FunctionRef<bool(const std::string &path, Answer)> deliver) {
  const size_t count = paths.size();
  ProgressLine progress(count);
  auto compile = [&](size_t index) -> Answer {
    v1::CompileRequest request = prototype;
    if (absl::Status loaded = loadModule(paths[index], request); !loaded.ok())
      return {.response = loaded};
    absl::Time start = absl::Now();
    Answer answer{.response = client.compile(request, progress.observe(index, request.file_name())), .wasSent = true};
    answer.time = absl::Now() - start;
    if (absl::Status error = answer.response.status(); absl::IsResourceExhausted(error))
      answer.response = withRequestId(
          absl::ResourceExhaustedError(absl::StrCat(escapeText(request.file_name()), ": ", error.message())),
          getRequestId(error));
    if (answer.response.ok() && needsReproducer(*answer.response))
      answer.request = std::move(request);
    return answer;
  };

  std::deque<std::future<Answer>> inFlight;
  bool goesOn = true;
  for (size_t index = 0; goesOn && index < count; ++index) {
    while (inFlight.size() < std::min(width, count - index))
      inFlight.push_back(
          std::async(count > 1 ? std::launch::async : std::launch::deferred, compile, index + inFlight.size()));
    Answer answer = inFlight.front().get();
    inFlight.pop_front();
    progress.finish(index, [&] { goesOn = deliver(paths[index], std::move(answer)); });
  }
}

} // namespace kiln
