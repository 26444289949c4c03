// What the commands share. Only this folder prints, exits or reads the environment.
#pragma once

#include "cli/compare_flags.h"
#include "cli/picture_flags.h"
#include "cli/quant_flags.h"
#include "cli/tensor_flags.h"
#include "judge/check/check.h"
#include "report/outcome.h"
#include "runtime/device/device.h"

#include "cli/progress.h"
#include "runtime/inputs.h"

enum { MAX_OPERANDS = 2 };

typedef VEC(const char *) Strings;

// One run of the program: what the command line said, and what has been opened.
typedef struct Invocation {
    Arena arena;
    const struct Command *command;
    const char *operands[MAX_OPERANDS];
    char **unparsed; // the arguments after the command's name, which end with NULL
    const char *output;
    const char *inputs;
    const char *capture;
    const char *passes;
    const char *dump_dir;
    const char *value;
    Strings scopes, around;
    Strings question; // the flags that change the answer, and their values, as they were given
    Sizes sizes;
    Precision precision;
    DeviceChoice device;
    int64_t threads, seed, max_tokens;
    int color;       // a place in COLOR_CHOICES
    int format;      // likewise, in FORMAT_CHOICES
    bool has_format; // --format was given
    int style;       // likewise, in STYLE_CHOICES
    bool all, minimize, inputs_only, allow_partial, quiet, help;
    bool drift, verify, dump_changed, numeric, fold, operand_types, summary, digests;

    CompareFlags compare;
    PictureFlags picture;
    QuantFlags quant;
    TensorFlags tensor;

    Backend cpu;
    Warnings warnings;
    Progress progress;
    Model *model;
    TensorSet tensors;
    size_t comparisons; // of two graphs by their numbers, so far
    Error error;
} Invocation;

enum { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER };
enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_MARKDOWN, FORMAT_DOT, FORMAT_HTML, FORMAT_JUNIT };
enum { STYLE_IRLENS, STYLE_AUTODEPLOY };
#define COLOR_CHOICES "auto always never"
#define FORMAT_CHOICES "text json markdown dot html junit"
#define STYLE_CHOICES "irlens autodeploy"

typedef struct Command {
    const char *name;
    const char *operands; // with spaces between, and one in brackets if it is optional
    const char *summary;
    // Those that it takes beyond the shared ones, likewise. NULL if it reads its own arguments.
    const char *flags;
    // Returns EXIT_ERROR with the invocation's error set.
    ExitCode (*run)(Invocation *call);
    const char *formats; // those that --format may name, likewise
} Command;

#define COMMANDS(X)    \
    X(CAPTURE_COMMAND) \
    X(CHECK_COMMAND)   \
    X(COMPARE_COMMAND) \
    X(DIFF_COMMAND)    \
    X(DUMP_COMMAND)    \
    X(EXTRACT_COMMAND) \
    X(LINT_COMMAND) X(OPT_COMMAND) X(QUANT_COMMAND) X(RUN_COMMAND) X(SHOW_COMMAND) X(LIST_COMMAND)

#define X(command) extern const Command command;
COMMANDS(X)
#undef X

// flags.c. `arguments` are those after the command's name, and end with NULL.
bool parse_arguments(Invocation *call, const Command *command, char **arguments);
void print_command_help(Text *out, const Command *command);

// output_name.c. Fails if -o is named as a format that the command does not write.
bool choose_format_by_output_name(Invocation *call);

// history.c: `diff` of a folder.
ExitCode diff_history(Invocation *call);

// logits.c: `compare --logits`.
ExitCode compare_logits(Invocation *call);

// pictures.c: saves those that the flags ask for, and adds those to be shown to `out`.
bool draw_pictures(Invocation *call, const Comparison *comparison, Text *out);

// numeric.c
// On `examples`, unless they are NULL or --inputs is given. `pass` made B of A, or is NULL.
bool compare_numbers(Invocation *call, const TensorSet *examples, const char *pass, Model *a,
                     Model *b, Equivalence *found);
// As text or Markdown, after `title` if that is not NULL. In other formats, nothing.
void put_equivalence(Text *out, const Invocation *call, const char *title,
                     const EquivalenceReport *report);

// io.c
// Loads the first operand, with the sizes that the flags give.
bool load_model(Invocation *call);
// Loads --inputs into the invocation's tensors. Fails if there are several steps.
bool load_one_input_set(Invocation *call, const Model *model);
// Does `job` where --device says. Without one, only sees that a GPU that was asked for works.
bool compute(Invocation *call, Job job, void *context);
// Always fails, saying that -o names a file that is being read.
bool refuse_to_overwrite(Invocation *call);
// Fails if -o names a file of the model.
bool protect_inputs(Invocation *call);
// To -o, or to standard output. Both free `text`.
bool write_result(Invocation *call, Text *text);
bool write_standard_output(Text *text, Error *error);
// The model as IR text, to -o or to standard output.
bool write_model(Invocation *call);
// For a command that judges nothing.
ExitCode exit_code_of_omissions(const Invocation *call, const Omissions *omissions);
bool wants_color(const Invocation *call);
// One line on standard error. `kind` is "error" or "warning".
void complain(const char *kind, const char *text);
