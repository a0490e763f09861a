#include "client/cli/Commands.h"
#include "client/cli/Console.h"

namespace kiln {
namespace {

struct Shell {
  const char *name;
  /// It names no option, but asks the program each time; see Completion.h.
  const char *script;
};

constexpr Shell kShells[] = {
    {"bash", R"script(_kiln() {
  local line=${COMP_LINE:0:COMP_POINT} words word
  # COMP_WORDS is split at = and : too.
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  # Bash replaces only the end of such a word, which is $2.
  local kept=${words[-1]%"$2"}
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    COMPREPLY+=("${word#"$kept"}")
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _kiln kiln
)script"},
    {"zsh", R"script(#compdef kiln
_kiln() {
  local -a found
  found=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  found=(${${found//:/\\:}/$'\t'/:})
  if (( $#found )); then
    _describe kiln found
  else
    compset -P '--*='
    _files
  fi
}
# This file is either loaded from fpath as the function itself, or sourced.
if [[ $funcstack[1] == _kiln ]]; then
  _kiln "$@"
else
  compdef _kiln kiln
fi
)script"},
    {"fish", R"script(function __kiln_complete
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -g __kiln_found (command $words[1] __complete $words[2..] "$typed" 2>/dev/null)
    set -q __kiln_found[1]
end
complete --command kiln --condition __kiln_complete --no-files --arguments '$__kiln_found'
)script"},
};

} // namespace

void addCompletionCommand(Command &program) {
  Command &command = program.addSubcommand("completion", "Print a script that makes a shell complete kiln's arguments");
  for (const Shell &shell : kShells) {
    command.addSubcommand(shell.name, std::string("Print the script for ") + shell.name).setLocalAction([&shell] {
      return printOutput(shell.script);
    });
  }
}

} // namespace kiln
