// Finds the command, runs it, and prints what it has to say.
#include "cli/cli.h"
#include "cli/process.h"
#include "ir/base/readings.h"
#include "runtime/cpu/cpu.h"

#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#define X(command) &(command),
static const Command *const ALL_COMMANDS[] = {PROGRAM_COMMANDS(X)};
#undef X

static void print_usage(Text *out)
{
    text_add(out, "usage: irlens COMMAND [FLAG...]\n\nFinds the node of an ML model that gives "
                  "wrong numbers.\n\n");
    for (size_t i = 0; i < COUNT_OF(ALL_COMMANDS); i++) {
        const Command *command = ALL_COMMANDS[i];
        text_format(out, "  %-7s %-19s %s\n", command->name, command->operands, command->summary);
    }
    text_add(out,
             "\nMODEL is ONNX, a .pt2 or its JSON, or IR text. TENSORS is a file or a folder of\n"
             "safetensors, npy, npz, .pt, .pb, .max, GGUF, raw elements or Polygraphy's JSON.\n"
             "Exit status: 0 nothing found, 1 findings, 2 could not run, 3 nothing found but "
             "incomplete.\n"
             "irlens COMMAND --help lists a command's flags.\n");
}

// Tensors of the same few sizes are freed and allocated for every node. Left to itself, glibc hands
// each back to the kernel, and then most of the time goes to page faults.
static void keep_freed_memory(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

static ExitCode run_command(Invocation *call, const Command *command, char **arguments)
{
    call->command = command;
    if (command == &CAPTURE_COMMAND)
        hand_over_capture(call, arguments);
    if (call->error.failed || !parse_arguments(call, arguments))
        return EXIT_ERROR;
    if (call->help) {
        print_command_help(&call->printed, command);
        return EXIT_CLEAN;
    }
    call->cpu = cpu_backend((int)call->threads);
    process_watch_memory(&call->cpu);
    terminal_attach(call);
    // The dumps before a pass that fails are wanted most.
    process_keep_results(command == &OPT_COMMAND && dump_dir_of(call));
    return command->run(call);
}

static ExitCode dispatch(Invocation *call, char **arguments)
{
    const char *name = arguments[0];
    const Command *command =
        same(name, CAPTURE_COMMAND.name) ? &CAPTURE_COMMAND : find_command(name);
    if (command)
        return run_command(call, command, arguments + 1);

    if (same(name, "--version"))
        text_add(&call->printed, "irlens " IRLENS_VERSION "\n");
    else if (name && word_index("--help -h help", name) >= 0)
        print_usage(&call->printed);
    else if (name)
        error_set(&call->error, "there is no command '%s'; see irlens --help", name);
    else
        error_set(&call->error, "a command is missing; see irlens --help");
    return call->error.failed ? EXIT_ERROR : EXIT_CLEAN;
}

int main(int count, char **arguments)
{
    process_start();
    keep_freed_memory();
    Invocation call = {0};
    Readings readings = {0};
    readings_note_in(&readings);
    ExitCode code = dispatch(&call, arguments + (count > 0));
    if (call.mismatch)
        complain("error", call.mismatch);
    if (code != EXIT_ERROR && !write_standard_output(&call.printed, &call.error))
        code = EXIT_ERROR;
    progress_erase();
    Error change = {0}; // it would be the cause of any other error
    if (call.error.failed)
        complain("error", readings_hold(&change) ? call.error.text : change.text);
    arena_free(&readings.arena);
    invocation_free(&call);
    return process_finish((int)code);
}
