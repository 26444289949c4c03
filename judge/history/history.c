// The dumps are listed from the folder's index, or else by their numbers, and are then loaded one
// after another. Each is compared with the last one of its graph that could be read. Whatever may
// be missing from the series stands in it as a dump that cannot be read, so it never passes as
// whole.
#include "judge/history/history.h"

#include "ir/autodeploy/autodeploy.h"
#include "ir/load.h"
#include "ir/walk.h"
#include "judge/history/numbered.h"
#include "judge/history/peers.h"
#include "passes/dump_folder.h"

static size_t count_in(const cJSON *entry, const char *key)
{
    int64_t count = 0;
    return json_int(json_get(entry, key), &count) ? (size_t)MAX(count, 0) : 0;
}

static bool list_indexed_dumps(History *history, const cJSON *index, Error *error)
{
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, json_get(index, "dumps")) {
        Step step = {.file = json_string(entry, "file"),
                     .pass = json_string(entry, "pass"),
                     .stage = json_string(entry, "stage"),
                     .graph = json_string(entry, "graph"),
                     .inputs = json_string(entry, "inputs"),
                     .rank = count_in(entry, "rank"),
                     .world_size = count_in(entry, "world_size"),
                     .groups = json_get(entry, "groups"),
                     .nodes = count_in(entry, "nodes")};
        const char *path = step.inputs && strchr(step.inputs, '/') ? step.inputs : step.file;
        if (path && strchr(path, '/'))
            return FAIL(error, "%s: its %s lists '%s', which is not in the folder", history->folder,
                        DUMP_INDEX_NAME, path);
        step.state = cJSON_IsTrue(json_get(entry, "unchanged")) ? STEP_UNCHANGED : STEP_UNREADABLE;
        step.text = step.state == STEP_UNCHANGED ? "no change" : "its dump was not written";
        PUSH(&history->arena, history->steps, step);
    }
    return true;
}

// Why the dumps may not be all of the latest run, or NULL.
static const char *gap_of(History *history, const cJSON *index)
{
    Arena *arena = &history->arena;
    if (cJSON_IsTrue(json_get(index, DUMP_INDEX_UNFINISHED)) ||
        output_folder_was_left_open(arena, history->folder, DUMPS_KIND))
        return output_folder_with_earlier(arena, history->folder, DUMPS_KIND,
                                          "the run was stopped before its end, or is still going");
    const char *later = output_folder_unfinished(arena, history->folder, DUMPS_KIND);
    return later ? arena_format(arena,
                                "a later run has not ended well; run that again, or remove %s to "
                                "go back to the one before",
                                later)
                 : NULL;
}

// NULL if there is none, or it is another program's.
static const cJSON *read_index(History *history, const Warnings *warnings, bool *is_damaged)
{
    const char *path = path_join(&history->arena, history->folder, DUMP_INDEX_NAME);
    if (!path_exists(path))
        return NULL;
    PUSH(&history->arena, history->files, path);
    Error problem = {0};
    Bytes bytes;
    const cJSON *index = file_map(&history->arena, path, &bytes, &problem)
                             ? json_parse(&history->arena, bytes, &problem)
                             : NULL;
    *is_damaged = problem.failed;
    if (problem.failed)
        warn(warnings, "%s cannot be read, so the dumps go by their numbers: %s", path,
             problem.text);
    return same(json_string(index, "schema"), DUMP_INDEX_SCHEMA) ? index : NULL;
}

// Graphs come in the order of their first steps.
static void group_by_graph(History *history)
{
    typedef VEC(Step) Series;
    Arena *arena = &history->arena;
    Map by_graph = {0};
    EACH (step, history->steps) {
        Series *series =
            map_get_or_new(arena, &by_graph, step->graph ? step->graph : "", sizeof *series);
        step->opens_graph = !series->count;
        PUSH(arena, *series, *step);
    }
    history->graph_count = by_graph.count;
    history->steps.count = 0;
    EACH (series, by_graph)
        EACH (step, *(Series *)series->value)
            PUSH(arena, history->steps, *step);
}

// `gap` may be NULL.
static void add_the_rest(History *history, const char *gap)
{
    Step rest = {.pass = "the rest", .state = STEP_UNREADABLE, .text = gap};
    if (gap && history->steps.count) {
        rest.graph = history->steps.items[history->steps.count - 1].graph;
        PUSH(&history->arena, history->steps, rest);
    }
}

const cJSON *history_list(History *history, const Warnings *warnings, Error *error)
{
    bool is_damaged = false;
    const cJSON *index = read_index(history, warnings, &is_damaged);
    if (!(index ? list_indexed_dumps(history, index, error)
                : list_numbered_dumps(history, warnings, error)))
        return NULL;
    add_the_rest(history, is_damaged ? "without the index, a dump that is missing cannot be told"
                                     : gap_of(history, index));
    group_by_graph(history);
    return index;
}

bool history_open(History *history, const char *folder, Wording wording, const Warnings *warnings,
                  Error *error)
{
    *history = (History){.wording = wording, .folder = folder};
    if (path_exists(folder) && !path_is_folder(folder))
        return FAIL(error, "%s: this is no folder of dumps; to diff a model, name a second one",
                    folder);
    const cJSON *index = history_list(history, warnings, error);
    if (error->failed)
        return false;
    if (index)
        add_the_rest(history, list_peers(history, index));
    else if (!history->steps.count && list_without_rank_0(history))
        group_by_graph(history);
    if (index && !history->steps.count)
        return FAIL(error, "%s: it lists no dumps",
                    path_join(&history->arena, folder, DUMP_INDEX_NAME));
    return history->steps.count ||
           FAIL(error,
                "%s: this folder has no dumps: expected what opt --dump-dir writes, or models "
                "with a number in their names",
                folder);
}

Model *history_load(History *history, const char *file, const char **problem)
{
    Arena *arena = &history->arena;
    const char *path = path_join(arena, history->folder, file);
    PUSH(arena, history->files, path);
    Error error = {0};
    Model *model = model_load(path, &error);
    if (!model) {
        const char *place = arena_format(arena, "%s: ", path);
        *problem =
            arena_string(arena, error.text + (starts_with(error.text, place) ? strlen(place) : 0));
        return NULL;
    }
    EACH (each, model->files)
        PUSH(arena, history->files, arena_string(arena, *each));
    EACH_DATA (stored, model)
        if (stored->data->file_is_missing && !history->absence)
            history->absence = arena_string(arena, stored->data->absence);
    history->is_autodeploy |= model_is_from_autodeploy(model);
    return model;
}

static Model *load_step(History *history, Step *step)
{
    // Neither what the index says of it, nor what an earlier walk found, may stay.
    *step = (Step){.file = step->file,
                   .pass = step->pass,
                   .stage = step->stage,
                   .graph = step->graph,
                   .inputs = step->inputs,
                   .opens_graph = step->opens_graph,
                   .world_size = step->world_size,
                   .groups = step->groups,
                   .ranks = step->ranks,
                   .missing_rank = step->missing_rank};
    Model *model = history_load(history, step->ranks.count ? step->ranks.items[0].file : step->file,
                                &step->text);
    step->state = model ? STEP_FIRST : STEP_UNREADABLE;
    step->nodes = model ? model_node_count(model) : 0;
    return model;
}

static const char *keep(Arena *arena, const char *name)
{
    return name ? arena_string(arena, name) : NULL;
}

void history_diff(History *history, const Model *before, const Model *after, GraphDiff *diff)
{
    model_diff(before, after, diff);
    history->absent_part = (Error){0};
    history->has_part |= diff_keep_part(diff, history->part, &history->absent_part);
}

static void record_diff(History *history, Step *step, const GraphDiff *diff)
{
    Arena *arena = &history->arena;
    step->state = diff->changes.count ? STEP_CHANGED : STEP_UNCHANGED;
    step->text = history->wording.of_diff(arena, diff);
    step->added = diff->added;
    step->removed = diff->removed;
    step->changed = diff->changed;
    step->renamed = diff->renamed;
    step->uncompared = diff->uncompared.count;
    EACH (change, diff->changes) {
        StepChange kept = {change->kind, keep(arena, change->a.name), keep(arena, change->b.name),
                           keep(arena, module_of_change(change)),
                           keep(arena, change->site ? change->site->line : NULL)};
        PUSH(arena, step->changes, kept);
    }
}

static bool compare_step(History *history, Step *step, const Model *before, Model *model,
                         StepObserver observer)
{
    GraphDiff diff;
    if (before) {
        history_diff(history, before, model, &diff);
        record_diff(history, step, &diff);
    }
    peers_advance(history, step, before, model);
    bool goes_on =
        !observer.visit || observer.visit(observer.context, step, model, before ? &diff : NULL);
    if (before)
        diff_free(&diff);
    return goes_on;
}

bool history_walk(History *history, StepObserver observer, Error *error)
{
    Model *before = NULL;
    const char *last_read = NULL;
    bool bridges = false;
    EACH (step, history->steps) {
        if (step->opens_graph) {
            model_free(before);
            before = NULL;
        }
        Model *model = step->file && !step->has_no_place ? load_step(history, step) : NULL;
        bridges |= step->state == STEP_UNREADABLE;
        if (!step->file && before && !step->nodes) // a hook does not count an idle pass's
            step->nodes = model_node_count(before);
        if (!model)
            continue;
        if (!before && step->graph && history->graph_count > 1)
            step->text = arena_format(&history->arena, "the first of graph '%s'", step->graph);
        step->since = bridges && before ? last_read : NULL;
        bool goes_on = compare_step(history, step, before, model, observer);
        model_free(before);
        before = model;
        last_read = step->file;
        bridges = false;
        if (!goes_on)
            break;
    }
    model_free(before);
    peers_free(history);
    const Step *first = history->steps.items;
    return last_read || FAIL(error, "%s: none of its dumps can be read; %s: %s", history->folder,
                             step_title(first), first->text);
}

void history_free(History *history)
{
    arena_free(&history->arena);
}

const char *step_state_name(StepState state)
{
    static const char *const NAMES[] = {"first", "changed", "unchanged", "unreadable"};
    _Static_assert(COUNT_OF(NAMES) == STEP_UNREADABLE + 1, "a name for each, in their order");
    return NAMES[state];
}

const char *step_title(const Step *step)
{
    return step->file ? step->file : step->pass ? step->pass : "input";
}

bool step_has_gap(const Step *step)
{
    bool is_judged_without = step->numbers.equivalent && step->numbers.weights.drawn;
    return step->state == STEP_UNREADABLE || step->missing_rank ||
           (step->uncompared && !is_judged_without);
}

size_t history_count(const History *history, StepState state)
{
    size_t count = 0;
    EACH (step, history->steps)
        count += step->state == state;
    return count;
}

const Step *history_lone_step(const History *history)
{
    const Step *end = history->steps.items + history->steps.count;
    EACH (step, history->steps)
        if (step->opens_graph && (step + 1 == end || step[1].opens_graph))
            return step;
    return NULL;
}

bool history_is_complete(const History *history)
{
    EACH (step, history->steps)
        if (step_has_gap(step))
            return false;
    return !history_lone_step(history);
}
