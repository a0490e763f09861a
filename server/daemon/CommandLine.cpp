#include "server/daemon/CommandLine.h"

#include "server/daemon/ConfigFile.h"
#include "server/service/Quote.h"
#include "support/Spelling.h"
#include "support/Version.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <map>

namespace kiln {
namespace {

struct Given {
  std::string text;
  /// Where the user wrote it.
  std::string place;
};

using GivenByName = std::map<std::string, Given>;

std::vector<std::string> listNames(const char *prefix) {
  std::vector<std::string> names;
  for (const Setting &setting : getSettingTable())
    names.push_back(absl::StrCat(prefix, setting.name));
  return names;
}

/// False if the command line has been answered already.
absl::StatusOr<bool> readFlags(int argc, char **argv, GivenByName &given) {
  CLI::App app("Kiln's server: compiles MLIR to device binaries, and caches them.", "kilnd");
  app.footer("Each option can also be a variable, such as KILN_CACHE_DIR, or a line such as `cache-dir = DIR` in the "
             "config file.");
  app.allow_extras();
  app.get_formatter()->column_width(32);
  app.option_defaults()->take_last();
  app.set_version_flag("--version", "kilnd " + getVersion());
  for (const Setting &setting : getSettingTable()) {
    std::string flag = absl::StrCat("--", setting.name);
    if (!setting.valueName)
      app.add_flag(flag)->description(setting.help);
    else
      app.add_option(flag)
          ->type_name(setting.valueName)
          ->description(
              absl::StrCat(setting.help, setting.byDefault ? absl::StrCat(" [", setting.byDefault, "]") : ""));
  }
  app.add_option("--config")->type_name("FILE")->description("Read settings from this file");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError &error) {
    return absl::InvalidArgumentError(error.what());
  }

  if (std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    std::string flag = extras.front().substr(0, extras.front().find('='));
    std::vector<std::string> flags = listNames("--");
    flags.insert(flags.end(), {"--config", "--help", "--version"});
    std::string hint = suggestNearest(flag, flags);
    return absl::InvalidArgumentError("unknown option " + quoteText(flag) +
                                      (hint.empty() ? "; --help lists them" : hint));
  }
  for (const CLI::Option *option : app.parse_order())
    given[option->get_single_name()] = {.text = option->results().back(), .place = option->get_name()};
  return true;
}

void readVariables(GivenByName &given) {
  std::vector<std::string> names = listNames("");
  names.emplace_back("config");
  for (const std::string &name : names) {
    std::string variable = "KILN_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
    if (const char *text = std::getenv(variable.c_str()); text && *text)
      given.insert({name, {.text = text, .place = variable}});
  }
}

absl::Status readConfig(const std::string &path, GivenByName &given) {
  absl::StatusOr<std::vector<ConfigLine>> lines = readConfigFile(path);
  if (!lines.ok())
    return lines.status();
  std::vector<std::string> names = listNames("");
  GivenByName inFile;
  for (const ConfigLine &line : *lines) {
    if (std::ranges::count(names, line.key) == 0)
      return absl::InvalidArgumentError(line.place + ": unknown key " + quoteText(line.key) +
                                        suggestNearest(line.key, names));
    inFile[line.key] = {.text = line.value, .place = line.place + ": " + line.key};
  }
  given.merge(inFile);
  return absl::OkStatus();
}

} // namespace

absl::StatusOr<std::optional<Settings>> readSettings(int argc, char **argv) {
  // Each source fills in only what those before it left out.
  GivenByName given;
  absl::StatusOr<bool> shouldServe = readFlags(argc, argv, given);
  if (!shouldServe.ok())
    return shouldServe.status();
  if (!*shouldServe)
    return std::nullopt;
  readVariables(given);
  if (auto config = given.find("config"); config != given.end())
    if (absl::Status status = readConfig(config->second.text, given); !status.ok())
      return status;

  Settings settings;
  for (const Setting &setting : getSettingTable()) {
    if (setting.byDefault)
      given.insert({setting.name, {.text = setting.byDefault, .place = setting.name}});
    auto found = given.find(setting.name);
    if (found == given.end())
      continue;
    if (absl::Status status = setting.apply(found->second.text, settings); !status.ok())
      return absl::InvalidArgumentError(absl::StrCat(found->second.place, ": ", status.message()));
  }
  if (absl::Status status = checkSettings(settings); !status.ok())
    return status;
  return settings;
}

} // namespace kiln
