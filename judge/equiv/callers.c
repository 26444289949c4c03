// What two graphs' numbers cannot settle, because it hangs on something that is not in them: which
// operands a custom operator writes, how a new weight with no elements was made, and where a caller
// finds each value. A verdict that could turn on one of those is left unchecked, and never made ok.
#include "judge/equiv/pairing.h"

#include "ir/fx/writes.h"
#include "ir/signature.h"

// `result` took every write in doubt to be real. Graphs that agree so agree whatever is written, as
// leaving an operand alone is one way to write it. Graphs that differ so may not differ otherwise.
static void try_without_writes(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                               Equivalence *result, Error *error)
{
    const Node *writer =
        model_doubtful_writer(a) ? model_doubtful_writer(a) : model_doubtful_writer(b);
    if (!writer)
        return;
    Assumption of_a = {0}, of_b = {0};
    Equivalence other = {0};
    assume_nothing_is_written(&of_a, a);
    assume_nothing_is_written(&of_b, b);
    graphs_compare(a, b, stimulus, backend, &(Warnings){0}, &other, error);
    assumption_end(&of_b);
    assumption_end(&of_a);
    if (equivalence_first_finding(&other)) {
        equivalence_free(result);
        *result = other;
        return;
    }
    equivalence_free(&other);
    findings_leave_unchecked(
        result, arena_format(&result->arena, "they differ only if an operand is written, and %s",
                             doubt_text(&result->arena, writer)));
}

// Whether they are the same but for their keys and constants.
static bool nest_alike(const char *a, const char *b)
{
    static const char BRACKETS[] = "(){}:,*";
    for (;; a++, b++) {
        a += strcspn(a, BRACKETS);
        b += strcspn(b, BRACKETS);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

// Whether one of the conditions in `b` is not among those in `a`.
static bool requires_more(const char *a, const char *b)
{
    static const char AND[] = " and ";
    Arena scratch = {0};
    const char *known = arena_format(&scratch, "%s%s%s", AND, a, AND);
    bool is_new = false;
    for (const char *rest = b; *rest && !is_new;) {
        const char *end = strstr(rest, AND);
        size_t length = end ? (size_t)(end - rest) : strlen(rest);
        is_new = !strstr(known, arena_format(&scratch, "%s%.*s%s", AND, (int)length, rest, AND));
        rest += length + (end ? strlen(AND) : 0);
    }
    arena_free(&scratch);
    return is_new;
}

// Inputs and outputs that sit in other containers still pair. But if the containers are the same,
// another key or constant means that a caller gets something else.
static void note_other_clauses(const Model *a, const Model *b, Equivalence *result)
{
    EACH (clause, a->signature.clauses) {
        const char *other = model_clause(b, clause->name);
        if (!other || same(clause->text, other) ||
            !(same(clause->name, CLAUSE_REQUIRES) ? requires_more(clause->text, other)
                                                  : nest_alike(clause->text, other)))
            continue;
        equivalence_add_gap(result, b,
                            arena_format(&result->arena, "A %s %s, and B %s %s", clause->name,
                                         clause->text[0] ? clause->text : "nothing", clause->name,
                                         other));
    }
}

// It outlasts the loan.
static MadeUp copy_made_up(Arena *arena, const MadeUp *made_up)
{
    MadeUp copy = {made_up->counts};
    EACH (each, made_up->assumed)
        PUSH(arena, copy.assumed,
             ((AssumedRecipe){each->weight, arena_string(arena, each->recipe)}));
    return copy;
}

static bool assume_the_same(const MadeUp *x, const MadeUp *y)
{
    bool are_same = x->assumed.count == y->assumed.count;
    for (size_t i = 0; are_same && i < x->assumed.count; i++)
        are_same = same(x->assumed.items[i].recipe, y->assumed.items[i].recipe);
    return are_same;
}

bool models_compare(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                    const Warnings *warnings, Equivalence *result, Error *error)
{
    // The last way assumes nothing, so a finding that is left rests on no guess.
    RecipeGuess guess = GUESS_PLAIN;
    do {
        Arena scratch = {0};
        WeightLoan loan = {stimulus.weights, &scratch, backend_host(backend), stimulus.seed, guess};
        if (stimulus.weights)
            weights_lend(&loan, a, b);
        if (guess == GUESS_PLAIN || !assume_the_same(&loan.made_up, &result->made_up)) {
            equivalence_free(result);
            if (graphs_compare(a, b, stimulus, backend,
                               guess == GUESS_PLAIN ? warnings : &(Warnings){0}, result, error) &&
                equivalence_first_finding(result))
                try_without_writes(a, b, stimulus, backend, result, error);
            result->made_up = copy_made_up(&result->arena, &loan.made_up);
        }
        weights_take_back(&loan);
        arena_free(&scratch);
    } while (guess++ != GUESS_NOTHING && !error->failed && result->made_up.assumed.count &&
             equivalence_first_finding(result));
    if (error->failed || equivalence_first_finding(result))
        return !error->failed;
    note_other_clauses(a, b, result);
    // What was left out may have held the inputs that the user meant.
    if (stimulus.inputs)
        EACH (omission, stimulus.inputs->omissions)
            equivalence_add_gap(result, b,
                                arena_format(&result->arena, "the inputs are incomplete: %s: %s",
                                             omission->name, omission->reason));
    return true;
}
