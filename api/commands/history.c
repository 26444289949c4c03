// `diff` of a folder of dumps: what each pass changed, and with --numeric which broke the numbers.
#include "report/history.h"
#include "api/commands/document.h"
#include "report/diff_words.h"

static bool protect_dumps(Invocation *call, const History *history)
{
    EACH (file, history->files)
        if (!protect_file(call, *file))
            return false;
    return true;
}

typedef struct Comparisons {
    Invocation *call;
    History *history;
    Document *document;
    Text verdict; // on the first step that changed the numbers, or else the first left unchecked
    ExitCode code;
    const Step *last; // the last that could be read
    RankMemory rank_memory;
} Comparisons;

static void record_numbers(Comparisons *all, Step *step, const EquivalenceReport *report)
{
    Invocation *call = all->call;
    Arena *arena = &all->history->arena;
    const Region *first = equivalence_first_finding(report->found);
    step->numbers = (StepNumbers){equivalence_verdict(arena, report->found),
                                  equivalence_holds(report->found),
                                  first ? arena_string(arena, first->a->name) : NULL,
                                  first ? arena_string(arena, first->b->name) : NULL,
                                  report->found->made_up.counts,
                                  report->found->caching};
    const char *why = !first                        ? NULL
                      : first->judgement.cause.text ? first->judgement.cause.text
                                                    : first->judgement.reason;
    const char *start = first && first->judgement.cause.is_pattern ? "pattern: " : "";
    step->numbers.why = why ? arena_format(arena, "%s%s", start, why) : NULL;
    ExitCode code =
        worse_exit_code(exit_code_of_equivalence(report->found, call->allow_partial), all->code);
    if (code != all->code) {
        text_free(&all->verdict);
        put_equivalence(&all->verdict, step_title(step), report, call->quiet);
    }
    all->code = code;
    if (document_is_page(all->document))
        document_note_numbers(all->document, all->history, step, report);
}

static bool feeds(const TensorSet *inputs, const Model *model)
{
    EACH (input, model->graph->inputs) {
        const Data *data = tensor_set_find(inputs, (*input)->name);
        if (data ? !input_accepts(model, *input, data, &(Error){0}) : !(*input)->data)
            return false;
    }
    return true;
}

// An input that each rank has to itself comes from that rank's own file.
static bool add_ranks_examples(History *history, const Step *step, TensorSet *inputs, Error *error)
{
    for (size_t rank = 0; rank < step->ranks.count; rank++) {
        const char *file = step->ranks.items[rank].inputs;
        if (!file)
            continue;
        const char *path = path_join(&history->arena, history->folder, file);
        PUSH(&history->arena, history->files, path);
        TensorSet *own = NEW(&inputs->arena, TensorSet);
        arena_own(&inputs->arena, &own->arena);
        if (!tensor_set_load(own, path, error))
            return false;
        EACH (tensor, own->tensors)
            tensor_set_add(inputs, name_on_rank(&inputs->arena, rank, tensor->name), tensor->data);
    }
    return true;
}

// Whether the step was dumped with example inputs that suit `model`.
static bool load_examples(Comparisons *all, const Step *step, const Model *model, TensorSet *inputs)
{
    History *history = all->history;
    if (!step->inputs || all->call->inputs)
        return false;
    const char *path = path_join(&history->arena, history->folder, step->inputs);
    PUSH(&history->arena, history->files, path);
    if (!tensor_set_load(inputs, path, &all->call->error) ||
        !add_ranks_examples(history, step, inputs, &all->call->error))
        return false;
    bool suits = feeds(inputs, model);
    if (!suits)
        warn(&all->call->warnings, "%s does not suit %s, and is not used for it", path,
             model->path);
    return suits;
}

// Comparing fills in types, which the next structural diff must not see, so it works on copies.
static bool compare_step(Comparisons *all, Step *step, const GraphDiff *diff)
{
    const Step *last = all->last;
    all->last = step;
    if (!diff)
        return true;
    RankGraphs before, after;
    if (!history_rank_graphs(all->history, &before, &after)) // which has left a gap
        before.count = after.count = 1;
    JoinedPair pair = ranks_join(before, after, &all->rank_memory);
    Model *a = pair.a, *b = pair.b;
    Equivalence found = {0};
    TensorSet examples = {0};
    // Only the later examples have the inputs that a pass added.
    bool adds_inputs = last->inputs && b->graph->inputs.count > a->graph->inputs.count;
    bool has_examples = adds_inputs && load_examples(all, step, a, &examples);
    if (!has_examples && !all->call->error.failed) {
        tensor_set_free(&examples);
        has_examples = load_examples(all, last->inputs ? last : step, a, &examples);
    }
    if (!all->call->error.failed &&
        (ranks_report_obstacle(&pair, &found) ||
         compare_numbers(all->call, has_examples ? &examples : NULL, step->pass, a, b, &found))) {
        ranks_qualify(&pair, &found);
        record_numbers(all, step, &(EquivalenceReport){&found, a, b});
    }
    equivalence_free(&found);
    tensor_set_free(&examples);
    model_free(b);
    model_free(a);
    return !all->call->error.failed;
}

static bool visit_step(void *context, Step *step, const Model *model, const GraphDiff *diff)
{
    Comparisons *all = context;
    if (all->call->numeric && !compare_step(all, step, diff))
        return false;
    if (document_is_page(all->document))
        document_note_step(all->document, all->history, step, model, diff);
    return true;
}

static ExitCode exit_code_of(const Comparisons *all, const Trail *trail)
{
    const Invocation *call = all->call;
    const History *history = all->history;
    if (!call->numeric &&
        (trail ? trail_change_count(trail) : history_count(history, STEP_CHANGED)))
        return EXIT_FINDINGS;
    bool compared_any =
        history_count(history, STEP_CHANGED) || history_count(history, STEP_UNCHANGED);
    bool will_do = history_is_complete(history) || (call->allow_partial && compared_any);
    return worse_exit_code(will_do ? EXIT_CLEAN : EXIT_INCOMPLETE, all->code);
}

static ExitCode write_report(Comparisons *all, const Trail *trail)
{
    Document *document = all->document;
    HistoryReport report = {all->history, trail};
    document->changes_pass = all->call->numeric;
    if (all->call->format == FORMAT_JSON)
        json_of_history(document, &report);
    else
        document_of_history(document, &report, all->verdict.chars);
    return write_document(all->call, document, exit_code_of(all, trail));
}

ExitCode diff_history(Invocation *call)
{
    if (call->sizes.dims.count || call->sizes.shapes.count)
        return REFUSE(call, "--shape and --dim go with two graphs, and not with a folder");
    if (call->value && call->numeric)
        return REFUSE(call, "--value and --numeric do not go together");
    if (call->scopes.count + call->around.count && (call->value || call->numeric))
        return REFUSE(call,
                      "for a folder, --scope and --around go with neither --value nor --numeric");
    History history;
    Trail *trail = call->value ? NEW(&call->arena, Trail) : NULL;
    Comparisons all = {call, &history, document_for(call)};
    StepObserver observer = {visit_step, &all};
    Error *error = &call->error;
    bool done = history_open(&history, call->operands[0], (Wording){diff_summary, change_in_full},
                             &call->warnings, error);
    history.part = part_asked_for(call);
    done = done &&
           (trail ? history_follow(&history, call->value, trail, error)
                  : history_walk(&history, observer, error)) &&
           !error->failed && protect_dumps(call, &history);
    if (done && history.absent_part.failed && !history.has_part)
        done = FAIL(error, "%s", history.absent_part.text);
    ExitCode code = done ? write_report(&all, trail) : EXIT_ERROR;
    text_free(&all.verdict);
    arena_free(&all.rank_memory.arena);
    history_free(&history);
    return code;
}
