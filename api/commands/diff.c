// `diff` of two graphs: their structure, and with --numeric their numbers too.
#include "api/commands/document.h"

#include "api/options/again.h"
#include "ir/autodeploy/autodeploy.h"
#include "ir/load.h"
#include "ir/snapshot.h"
#include "report/diff_report.h"

// The place of the input of that name, or SIZE_MAX.
static size_t input_place(const Model *model, const char *name)
{
    const Values *inputs = &model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (same(inputs->items[i]->name, name))
            return i;
    return SIZE_MAX;
}

// An input that `model` calls otherwise is found by its place in `other`.
static bool apply_shape(Invocation *call, Model *model, const Model *other, NamedShape given)
{
    size_t place = input_place(other, given.name);
    if (input_place(model, given.name) == SIZE_MAX && place < model->graph->inputs.count)
        given.name = model->graph->inputs.items[place]->name;
    return model_apply_sizes(model, &(Sizes){.shapes = {&given, 1}}, &call->error);
}

// A named size need be in only one of the two, since the other may have it fixed.
static bool apply_sizes(Invocation *call, Model *a, Model *b)
{
    EACH (given, call->sizes.dims) {
        Error in_a = {0}, in_b = {0};
        Sizes one = {.dims = {given, 1}};
        model_apply_sizes(a, &one, &in_a);
        if (!model_apply_sizes(b, &one, &in_b) && in_a.failed)
            return FAIL(&call->error, "%s", in_a.text);
    }
    EACH (given, call->sizes.shapes)
        if (!apply_shape(call, a, b, *given) || !apply_shape(call, b, a, *given))
            return false;
    return true;
}

static const char *with_part(Invocation *call, const char *command)
{
    Text text = {0};
    text_add(&text, command);
    add_part_flags(&text, call);
    return printable(&call->arena, text_finish(&text, &call->arena));
}

static ExitCode write_report(Invocation *call, const GraphDiff *diff,
                             const EquivalenceReport *numeric, ExitCode code)
{
    Document *document = document_for(call);
    document->options.command = with_part(call, document->options.command);
    if (call->json) {
        Document *whole = document_for(call);
        whole->options.max_tokens = 0;
        json_of_diff(whole, diff, numeric);
        report_json(call->json, whole);
    }
    if (call->format == FORMAT_JSON)
        json_of_diff(document, diff, numeric);
    else
        document_of_diff(document, diff, numeric);
    return write_document(call, document, code);
}

typedef struct Differences {
    GraphDiff structure;
    Equivalence numbers;
} Differences;

static void release_differences(void *differences)
{
    Differences *found = differences;
    diff_free(&found->structure);
    equivalence_free(&found->numbers);
}

static ExitCode compare(Invocation *call, Model *a, Model *b)
{
    if (!apply_sizes(call, a, b))
        return EXIT_ERROR;
    if (!call->numeric && (model_is_from_autodeploy(a) || model_is_from_autodeploy(b)))
        warn(&call->warnings, AUTODEPLOY_CAVEAT);
    size_t ignored = call->ignore_weights ? weights_forget_learned(a, b) : 0;
    // Comparing fills in types and sizes, which the structural report must not show.
    Model *copy_of_a = call->numeric ? own_model(call, model_snapshot(a)) : NULL,
          *copy_of_b = call->numeric ? own_model(call, model_snapshot(b)) : NULL;
    Differences *found = invocation_own(call, sizeof *found, release_differences);
    model_diff(a, b, &found->structure);
    found->structure.ignored = ignored;
    if (!diff_keep_part(&found->structure, part_asked_for(call), &call->error))
        return EXIT_ERROR;
    if (call->numeric && !compare_numbers(call, NULL, NULL, copy_of_a, copy_of_b, &found->numbers))
        return EXIT_ERROR;
    ExitCode code = call->numeric ? exit_code_of_equivalence(&found->numbers, call->allow_partial)
                                  : exit_code_of_diff(&found->structure, call->allow_partial);
    EquivalenceReport numeric = {&found->numbers, copy_of_a, copy_of_b};
    return write_report(call, &found->structure, call->numeric ? &numeric : NULL, code);
}

// Leaves it as the invocation's model.
static Model *load_operand(Invocation *call, int place)
{
    call->model = open_operand(
        call, place, call->ignore_weights || call->sizes.dims.count || call->sizes.shapes.count);
    return call->model && protect_inputs(call) ? call->model : NULL;
}

static ExitCode diff(Invocation *call)
{
    if (call->inputs && !call->numeric)
        return REFUSE(call, "--inputs is for --numeric, which is not given");
    if (call->ignore_weights && !call->operands[1])
        return REFUSE(call, "--ignore-weights goes with two graphs, and not with a folder");
    if (!call->operands[1])
        return diff_history(call);
    if (call->value)
        return REFUSE(call, "--value goes with a folder of dumps, and not with two graphs");
    Model *a = load_operand(call, 0), *b = a ? load_operand(call, 1) : NULL;
    return b ? compare(call, a, b) : EXIT_ERROR;
}

const Command DIFF_COMMAND = {
    "diff",
    "A [B]",
    "what changed between two graphs, or along a folder of dumps",
    "-o --format --numeric --ignore-weights --inputs --dtype --runner --step --seed "
    "--value --scope --around --max-tokens --shape --dim --allow-partial",
    diff,
    "text json markdown html junit"};
