// Each rank's folder is listed as a history of its own, and its steps are taken in turn for those
// of rank 0 that have the same stage and pass. A pass is shown once, as rank 0 has it, with the
// oddest place where another rank's graph differs from that one's.
//
// A step that lacks a rank always has a gap, so that it never passes as whole.
#include "judge/history/peers.h"

#include "ir/recipe.h"

// More than any job has. A damaged index must not have us look for billions of folders.
enum { MOST_RANKS = 4096 };

typedef struct RunTimes {
    double started;  // the process
    double written;  // its last dump
    double replaced; // when the run that it replaced last wrote, or 0
} RunTimes;

static RunTimes times_of(const cJSON *index)
{
    RunTimes times = {0};
    const cJSON *given = json_get(index, "times");
    json_double(json_get(given, "started"), &times.started);
    json_double(json_get(given, "written"), &times.written);
    json_double(json_get(given, "replaced"), &times.replaced);
    return times;
}

// Ranks share no name for their run. But a rank is of an earlier one if it was there beside the run
// that the other has replaced. Ranks run together or in order, so it also is if it had ended when
// rank 0 began anew.
static const char *stale_rank(Arena *arena, RunTimes first, size_t rank, RunTimes other)
{
    if (first.started == other.started) // one process
        return NULL;
    bool is_other =
        first.replaced && (other.started < first.replaced || other.written < first.started);
    return is_other || first.started < other.replaced
               ? arena_format(arena, "rank %zu's dumps are of an earlier run", is_other ? rank : 0)
               : NULL;
}

static const char *in_folder_of(Arena *arena, size_t rank, const char *file)
{
    return !file || !rank ? file : arena_format(arena, "rank%zu/%s", rank, file);
}

// A pass that changed nothing may have no dump, and then has the last one of its graph.
static RankDump dump_of(Arena *arena, size_t rank, const Step *first, const Step *step)
{
    const Step *source = step;
    while (!source->file && source->state == STEP_UNCHANGED && source > first &&
           same(source[-1].graph, step->graph))
        source--;
    return (RankDump){in_folder_of(arena, rank, source->file),
                      in_folder_of(arena, rank, source->inputs), step->groups};
}

// NULL if it has none, or that cannot be read.
static const cJSON *open_peer(History *history, size_t rank, History *peer)
{
    Arena *arena = &history->arena;
    *peer = (History){.folder =
                          path_join(arena, history->folder, arena_format(arena, "rank%zu", rank))};
    arena_own(arena, &peer->arena);
    const cJSON *index = history_list(peer, &(Warnings){0}, &(Error){0});
    EACH (file, peer->files)
        PUSH(arena, history->files, *file);
    return index;
}

static void note_missing(Step *step, const char *why)
{
    step->missing_rank = step->missing_rank ? step->missing_rank : why;
}

static bool is_cut_short(const History *history)
{
    const Step *last =
        history->steps.count ? &history->steps.items[history->steps.count - 1] : NULL;
    return last && !last->file && last->state == STEP_UNREADABLE;
}

static const char *list_peer(History *history, const cJSON *index, size_t rank)
{
    Arena *arena = &history->arena;
    History *peer = NEW(arena, History);
    const cJSON *own = open_peer(history, rank, peer);
    const char *absence = own ? stale_rank(arena, times_of(index), rank, times_of(own))
                              : arena_format(arena, "rank %zu has no dumps that can be read", rank);
    const Step *next = peer->steps.items, *end = next ? next + peer->steps.count : NULL;
    EACH (step, history->steps) {
        if (rank >= step->world_size)
            continue;
        RankDump dump = {0};
        if (!absence && next < end && next->world_size == step->world_size &&
            same(next->pass, step->pass) && same(next->stage, step->stage)) {
            dump = dump_of(arena, rank, peer->steps.items, next);
            // A pass that was idle on rank 0 alone is known by this rank's dump.
            if (next++->file && !step->file && step->ranks.items[0].file) {
                step->file = dump.file;
                step->inputs = step->ranks.items[0].inputs;
            }
        }
        if (dump.file)
            PUSH(arena, step->ranks, dump);
        else
            note_missing(step,
                         absence ? absence
                                 : arena_format(arena, "rank %zu has no dump of this pass", rank));
    }
    if (absence || next == end)
        return NULL;
    if (!next->world_size && is_cut_short(history)) // as a rule for the same reason
        return NULL;
    return next->world_size
               ? arena_format(arena, "rank %zu has a dump after '%s', which rank 0 lacks", rank,
                              next->pass ? next->pass : "")
               : arena_format(arena, "on rank %zu, %s", rank, next->text);
}

const char *list_peers(History *history, const cJSON *index)
{
    Arena *arena = &history->arena;
    size_t count = 0;
    EACH (step, history->steps) {
        if (step->rank) // the folder is one rank's own
            step->world_size = 0;
        if (step->world_size)
            PUSH(arena, step->ranks, dump_of(arena, 0, history->steps.items, step));
        if (step->world_size > MOST_RANKS)
            note_missing(step, "it has too many ranks to read");
        else
            count = MAX(count, step->world_size);
    }
    // One process may have dumped the whole graph, and then the other ranks' but not rank 0's.
    const char *run = json_string(index, "run");
    if (!count && run &&
        same(run, json_string(open_peer(history, 1, NEW(arena, History)), "beside")))
        count = 2;
    const char *rest = NULL;
    for (size_t rank = 1; rank < count; rank++) {
        const char *own = list_peer(history, index, rank);
        rest = rest ? rest : own;
    }
    return rest;
}

bool list_without_rank_0(History *history)
{
    Arena *arena = &history->arena;
    History *peer = NEW(arena, History);
    if (!open_peer(history, 1, peer))
        return false;
    EACH (step, peer->steps) {
        step->file = in_folder_of(arena, 1, step->file);
        step->inputs = in_folder_of(arena, 1, step->inputs);
        step->missing_rank = "rank 0 has no dumps";
        PUSH(arena, history->steps, *step);
    }
    return true;
}

// Rank 0's model is the walk's.
static void release(StepRanks *ranks)
{
    for (size_t rank = 1; rank < ranks->graphs.count; rank++)
        model_free(ranks->graphs.items[rank].model);
    *ranks = (StepRanks){0};
}

void peers_free(History *history)
{
    release(&history->ranks_before);
    release(&history->ranks);
}

static bool are_one_weight(const GraphDiff *diff, const Value *a)
{
    Arena scratch = {0};
    const Value *b = diff->a_to_b[a->id];
    bool are_one = b && same(weight_recipe(&scratch, a), weight_recipe(&scratch, b));
    arena_free(&scratch);
    return are_one;
}

// Of the places where ranks differ in more than their weights, the one that has the fewest like it.
typedef struct OddPlace {
    const char *text;
    size_t repeats;
} OddPlace;

static void compare_with_rank_0(History *history, size_t rank, OddPlace *odd)
{
    StepRanks *ranks = &history->ranks;
    GraphDiff diff;
    model_diff(ranks->graphs.items[0].model, ranks->graphs.items[rank].model, &diff);
    EACH (weight, diff.uncompared)
        ranks->differ |= !are_one_weight(&diff, *weight);
    EACH (change, diff.changes) {
        ranks->differ = true;
        if (change->kind == CHANGE_WEIGHT || change->kind == CHANGE_SWAPPED)
            continue;
        ranks->differences++;
        const ChangeSide *side = change->b.nodes.count ? &change->b : &change->a;
        const Value *at = side->nodes.count ? node_result(side->nodes.items[0]) : NULL;
        size_t repeats = diff.changes.items[change->first].repeats;
        if (odd->text && repeats >= odd->repeats)
            continue;
        odd->repeats = repeats;
        odd->text = arena_format(&history->arena, "rank %zu differs from rank 0%s%s: %s", rank,
                                 at ? " at %" : "", at ? at->label : "",
                                 history->wording.of_change(&history->arena, &diff, change));
    }
    diff_free(&diff);
}

// Where rank 0's graph is as it was.
static void find_change_on(History *history, Step *step, size_t rank)
{
    const RankGraphs *before = &history->ranks_before.graphs;
    GraphDiff diff;
    history_diff(history, before->items[MIN(rank, before->count - 1)].model,
                 history->ranks.graphs.items[rank].model, &diff);
    step->uncompared = MAX(step->uncompared, diff.uncompared.count);
    if (diff.changes.count) {
        step->state = STEP_CHANGED;
        step->text = arena_format(&history->arena, "no change on rank 0; on rank %zu: %s", rank,
                                  history->wording.of_diff(&history->arena, &diff));
    }
    diff_free(&diff);
}

static void add_note(History *history, Step *step, const char *note)
{
    step->text = step->text ? arena_format(&history->arena, "%s; %s", step->text, note) : note;
}

// What was said of the step before is not said again.
static void describe_ranks(History *history, Step *step)
{
    Arena *arena = &history->arena;
    const StepRanks *now = &history->ranks, *before = &history->ranks_before;
    OddPlace odd = {0};
    for (size_t rank = 1; rank < now->graphs.count; rank++)
        compare_with_rank_0(history, rank, &odd);
    for (size_t rank = 1; rank < now->graphs.count && step->state == STEP_UNCHANGED &&
                          (now->differ || before->differ);
         rank++)
        find_change_on(history, step, rank);
    if (odd.text && now->differences > before->differences)
        add_note(history, step,
                 now->differences == 1
                     ? odd.text
                     : arena_format(arena, "%s (one of %zu places)", odd.text, now->differences));
    else if (!odd.text && (now->graphs.count != before->graphs.count ||
                           now->differ != before->differ || before->differences))
        add_note(history, step,
                 arena_format(arena, "the %zu ranks %s", now->graphs.count,
                              now->differ ? "differ only in their weights" : "are alike"));
}

void peers_advance(History *history, Step *step, const Model *before, Model *model)
{
    Arena *arena = &history->arena;
    if (!before)
        peers_free(history);
    release(&history->ranks_before);
    history->ranks_before = history->ranks;
    StepRanks *now = &history->ranks;
    *now = (StepRanks){0};
    PUSH(arena, now->graphs, ((RankGraph){model, step->groups}));
    for (size_t rank = 1; rank < step->ranks.count && !step->missing_rank; rank++) {
        const RankDump *dump = &step->ranks.items[rank];
        const char *problem = NULL;
        Model *peer = history_load(history, dump->file, &problem);
        if (peer)
            PUSH(arena, now->graphs, ((RankGraph){peer, dump->groups}));
        if (!peer || peer->dialect != model->dialect)
            note_missing(step, arena_format(arena, "%s cannot be read: %s", dump->file,
                                            peer ? "it is in another dialect" : problem));
    }
    now->is_partial = step->missing_rank;
    if (now->is_partial)
        add_note(history, step, step->missing_rank);
    else if (now->graphs.count > 1)
        describe_ranks(history, step);
    if (history->ranks_before.is_partial && !now->is_partial)
        add_note(history, step, "the dump before lacks a rank");
}

// Ranks that are alike and never meet all compute what one of them does.
static RankGraphs distinct_graphs(const StepRanks *ranks)
{
    RankGraphs graphs = ranks->graphs;
    if (!ranks->differ && !model_has_collectives(graphs.items[0].model))
        graphs.count = 1;
    return graphs;
}

const char *history_missing_rank(const History *history)
{
    EACH (step, history->steps)
        if (step->missing_rank)
            return step->missing_rank;
    return NULL;
}

bool history_rank_graphs(const History *history, RankGraphs *before, RankGraphs *after)
{
    *before = distinct_graphs(&history->ranks_before);
    *after = distinct_graphs(&history->ranks);
    return !history->ranks_before.is_partial && !history->ranks.is_partial;
}
