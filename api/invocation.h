// One use of a command: its options going in, and its report coming out.
//
// The program and the shared library are both clients of this. A client zeroes an Invocation, sets
// options through the table in options/flags.h, says what only it can know (its terminal, or models
// that it has loaded already), and calls the command's one function in commands/. So the two cannot
// judge differently.
//
// Nothing in api/ prints, exits or reads the environment. What a command has to say is in `printed`
// when it returns, and is worth nothing if it returns EXIT_ERROR.
#pragma once

#include "api/options/compare_flags.h"
#include "api/options/picture_flags.h"
#include "api/options/quant_flags.h"
#include "api/options/tensor_flags.h"
#include "judge/check/check.h"
#include "judge/weights/made_up.h"
#include "passes/pipeline.h"
#include "report/outcome.h"
#include "runtime/device/device.h"
#include "runtime/inputs.h"

enum { MAX_OPERANDS = 2 };

typedef VEC(const char *) Strings;

// What a long walk tells whoever watches it.
typedef struct Progress {
    size_t step, steps;            // for work that walks the graph several times
    bool reports_when_interrupted; // what is done so far is worth having
} Progress;

// A model that the client has loaded, which stands for an operand. No command changes it.
typedef struct LentModel {
    Model *model;
    bool is_rewritten; // so it is no longer what its file has
} LentModel;

typedef struct Invocation {
    Arena arena; // freed at the end, even if memory has run out, so defer to it what must go
    const struct Command *command;
    const char *operands[MAX_OPERANDS];

    // The options.
    const char *output, *saved_map;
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
    bool drift, verify, dump_changed, numeric, ignore_weights, fold, idioms, operand_types, summary,
        digests;

    CompareFlags compare;
    PictureFlags picture;
    QuantFlags quant;
    TensorFlags tensor;

    // From the client. Only `cpu` must be set.
    Backend cpu;
    Warnings warnings;
    Watcher watcher;
    LentModel lent[MAX_OPERANDS];
    const char *default_dump_dir; // takes dumps as `dump_dir` does, but changes nothing else
    const char *printed_to;       // the file that `printed` will go to, if that is known
    Text *json;                   // check and diff of two graphs also put their report here

    // The work in hand.
    Progress progress;
    Model *model;
    TensorSet tensors;
    size_t comparisons;       // of two graphs by their numbers, so far
    WeightStore weight_store; // what has been made up for those

    // For the client.
    Text printed;
    const char *mismatch; // why nothing was judged, to be shown as an error is
    Error error;
} Invocation;

enum { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER };
enum { STYLE_IRLENS, STYLE_AUTODEPLOY };
#define COLOR_CHOICES "auto always never"
#define FORMAT_CHOICES "text json markdown dot html junit"
#define STYLE_CHOICES "irlens autodeploy"

typedef struct Command {
    const char *name;
    const char *operands; // with spaces between, and one in brackets if it is optional
    const char *summary;
    // Those that it takes beyond the shared ones, likewise.
    const char *flags;
    // Returns EXIT_ERROR with the invocation's error set.
    ExitCode (*run)(Invocation *call);
    const char *formats; // those that --format may name, likewise
} Command;

#define COMMANDS(X)    \
    X(CHECK_COMMAND)   \
    X(COMPARE_COMMAND) \
    X(DIFF_COMMAND)    \
    X(DUMP_COMMAND)    \
    X(EXTRACT_COMMAND) \
    X(LINT_COMMAND) X(OPT_COMMAND) X(QUANT_COMMAND) X(RUN_COMMAND) X(SHOW_COMMAND) X(LIST_COMMAND)

#define X(command) extern const Command command;
COMMANDS(X)
#undef X

// invocation.c, for clients
// NULL if there is none.
const Command *find_command(const char *name);
// Once the options are set. Puts `operands` in the places that no option has filled.
bool invocation_settle(Invocation *call, Strings operands);
void invocation_free(Invocation *call);

// invocation.c, for commands
// For `return REFUSE(call, ...)` in a command.
#define REFUSE(call, ...) (error_set(&(call)->error, __VA_ARGS__), EXIT_ERROR)
// A zeroed object that `release` is called on when the invocation is freed.
void *invocation_own(Invocation *call, size_t size, void (*release)(void *));
// Returns `model`, which may be NULL, and frees it with the invocation.
Model *own_model(Invocation *call, Model *model);
// The model that an operand stands for. One that is lent is copied if it `will_change`.
Model *open_operand(Invocation *call, int place, bool will_change);
// Loads the first operand, with the sizes that the flags give.
bool load_model(Invocation *call);
// Loads --inputs into the invocation's tensors. Fails if there are several steps.
bool load_one_input_set(Invocation *call, const Model *model);
// Does `job` where --device says. Without one, only sees that a GPU that was asked for works.
bool compute(Invocation *call, Job job, void *context);
// Always fails, saying that -o names a file that is being read.
bool refuse_to_overwrite(Invocation *call);
// These fail if -o names that file, or one of the model's.
bool protect_file(Invocation *call, const char *path);
bool protect_inputs(Invocation *call);
// Likewise for --save-map, once all is read. The second writes that file, and frees the text.
bool protect_from_map(Invocation *call);
bool write_map(Invocation *call, Text *text);
// To `printed`. Frees `text`.
void print_text(Invocation *call, Text *text);
// To -o, or else to `printed`. Frees `text`.
bool write_result(Invocation *call, Text *text);
// The model as IR text, to -o or else to `printed`.
bool write_model(Invocation *call);
// For a command that judges nothing.
ExitCode exit_code_of_omissions(const Invocation *call, const Omissions *omissions);
bool wants_color(const Invocation *call);

// output_name.c. Fails if -o is named as a format that the command does not write.
bool choose_format_by_output_name(Invocation *call);

// opt.c
// Where the dumps of passes go, or NULL.
const char *dump_dir_of(const Invocation *call);
// Rewrites the invocation's model.
bool run_passes(Invocation *call, const Pipeline *pipeline);

// history.c: `diff` of a folder.
ExitCode diff_history(Invocation *call);

// compare.c: pairs the tensors of the two operands. NULL if one cannot be read.
Comparison *pair_operands(Invocation *call);

// logits.c: `compare --logits`.
ExitCode compare_logits(Invocation *call);

// pictures.c: saves those that the flags ask for, and adds those to be shown to `out`.
bool draw_pictures(Invocation *call, const Comparison *comparison, Text *out);

// numeric.c
// On `examples`, unless they are NULL or --inputs is given. `pass` made B of A, or is NULL.
bool compare_numbers(Invocation *call, const TensorSet *examples, const char *pass, Model *a,
                     Model *b, Equivalence *found);
