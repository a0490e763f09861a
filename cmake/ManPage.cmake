# cmake -DPROGRAM=FILE -DSECTION=N -DVERSION=TEXT -DSUMMARY=TEXT -DOUTPUT=FILE -P ManPage.cmake
# Makes a man page from what the program and each of its subcommands print for --help.
cmake_minimum_required(VERSION 3.25)

cmake_path(GET PROGRAM FILENAME name)
# The help has each term in a column of 30 after two blanks, or on a line of its own if it is longer.
string(REPEAT "[^\n]" 30 term)
string(REPEAT " " 32 indent)

# Appends to `page` the command that the arguments name, and those below it.
function(describe)
  execute_process(COMMAND "${PROGRAM}" ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "\nSubcommands:.*" subcommands "${text}")
  string(REGEX MATCHALL "\n  [a-z-]+" subcommands "${subcommands}")
  list(TRANSFORM subcommands STRIP)

  string(REPLACE "\\" "\\e" text "\n${text}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" text "${text}")
  string(REGEX REPLACE "\n  ([^\n]+)\n${indent}" "\n.TP\n\\\\fB\\1\\\\fR\n\\\\&" text "${text}")
  string(REGEX REPLACE "\n  (${term})" "\n.TP\n\\\\fB\\1\\\\fR\n\\\\&" text "${text}")
  string(REGEX REPLACE " +\\\\fR" "\\\\fR" text "${text}")
  if(ARGN)
    # Every command takes these, and the program's own section has them.
    string(REGEX REPLACE "\nServers [^\n]*:(\n[^\n]+)+" "" text "${text}")
    string(REGEX REPLACE "\n.TP\n[^\n]*--help[^\n]*\n[^\n]*" "" text "${text}")
    string(REGEX REPLACE "\n(Options|Positionals):" "" text "${text}")
    string(JOIN " " title ${name} ${ARGN})
    string(TOUPPER "${title}" title)
  else()
    set(title DESCRIPTION)
  endif()
  string(REGEX REPLACE "\nUsage: ([^\n]*)" "\n.PP\n\\\\fB\\1\\\\fR" text "${text}")
  string(REGEX REPLACE "\n([A-Z][^\n]*):\n" "\n.SS \\1\n" text "${text}")
  string(REGEX REPLACE "\n\n+([^.\n])" "\n.PP\n\\1" text "${text}")
  string(REGEX REPLACE "\n+" "\n" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(APPEND page ".SH ${title}${text}")

  foreach(subcommand IN LISTS subcommands)
    describe(${ARGN} ${subcommand})
  endforeach()
  set(page "${page}" PARENT_SCOPE)
endfunction()

string(TOUPPER "${name}" title)
set(page ".TH ${title} ${SECTION} \"\" \"Kiln ${VERSION}\"\n.SH NAME\n${name} \\- ${SUMMARY}\n")
describe()
file(WRITE "${OUTPUT}" "${page}")
