// The program: flags, the terminal and exit codes, over the commands of api/. Only this folder
// prints, exits or reads the environment.
#pragma once

#include "api/options/flags.h"

#define PROGRAM_COMMANDS(X) X(CAPTURE_COMMAND) COMMANDS(X)

// capture.c. The command has no flags and no function here, as Python reads its arguments.
extern const Command CAPTURE_COMMAND;
// Returns only if it fails.
void hand_over_capture(Invocation *call, char **given);

// arguments.c. `arguments` are those after the command's name, and end with NULL.
bool parse_arguments(Invocation *call, char **arguments);
void print_command_help(Text *out, const Command *command);

// terminal.c
// Tells the invocation what the terminal and the environment mean for it.
void terminal_attach(Invocation *call);
// Fails too if an input has changed, as `text` then rests on nothing.
bool write_standard_output(const Text *text, Error *error);
// One line on standard error. `kind` is "error" or "warning".
void complain(const char *kind, const char *text);

// progress.c
Watcher progress_watcher(Invocation *call);
// Before anything else is printed.
void progress_erase(void);
