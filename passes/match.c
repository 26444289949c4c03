// A pattern is parsed into a tree, and matched from its root towards the operands by backtracking.
// A rule's own function is the last goal, so if it declines one way of matching, the next is tried.
// The first rule that rewrites a node ends the search there.
#include "passes/match.h"

#include "ir/schema/schema.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

typedef enum Form { FORM_ANY, FORM_NUMBER, FORM_ANY_NUMBER, FORM_NODE, FORM_EITHER } Form;

enum { MAX_PARTS = 3 };

typedef struct Pattern {
    Form form;
    const char *name; // to capture under, or NULL
    double number;
    const char *kind;                       // a word of the schema
    const struct Pattern *parts[MAX_PARTS]; // operands, or alternatives
    int count;
} Pattern;

// Patterns are part of the program, so one that does not parse is a bug, and is asserted.
typedef struct Parser {
    Arena *arena;
    const char *at;
} Parser;

static bool take(Parser *p, char c)
{
    p->at += strspn(p->at, " ");
    bool found = *p->at == c;
    p->at += found;
    return found;
}

static Pattern *new_pattern(Parser *p, Pattern pattern)
{
    return arena_copy(p->arena, &pattern, sizeof pattern);
}

static Pattern *either(Parser *p, const Pattern *first, const Pattern *second)
{
    return new_pattern(p, (Pattern){FORM_EITHER, .parts = {first, second}, .count = 2});
}

static Pattern *parse_pattern(Parser *p);

static Pattern *parse_node(Parser *p, const char *word)
{
    Pattern *node = new_pattern(p, (Pattern){FORM_NODE, .kind = word});
    assert(op_of_kind(word, DIALECT_ONNX) || op_of_kind(word, DIALECT_FX));
    do {
        assert(node->count < MAX_PARTS);
        node->parts[node->count++] = parse_pattern(p);
    } while (take(p, ','));
    take(p, ')');
    return node;
}

static Pattern *parse_term(Parser *p)
{
    if (take(p, '(')) {
        Pattern *group = parse_pattern(p);
        take(p, ')');
        return group;
    }
    if (is_digit(*p->at) || *p->at == '-') {
        char *end = NULL;
        double number = strtod(p->at, &end);
        p->at = end;
        return new_pattern(p, (Pattern){FORM_NUMBER, .number = number});
    }
    Form form = take(p, '#') ? FORM_ANY_NUMBER : FORM_ANY;
    const char *start = p->at;
    while (is_word_char(*p->at))
        p->at++;
    const char *word = arena_substring(p->arena, start, (size_t)(p->at - start));
    if (take(p, '=')) {
        Pattern *term = parse_term(p);
        term->name = word;
        return term;
    }
    bool is_optional = take(p, '?');
    if (!take(p, '('))
        return new_pattern(p, (Pattern){form, word});
    Pattern *node = parse_node(p, word);
    return is_optional ? either(p, node, node->parts[0]) : node;
}

static Pattern *parse_pattern(Parser *p)
{
    Pattern *first = parse_term(p);
    return take(p, '|') ? either(p, first, parse_pattern(p)) : first;
}

static const Pattern *parse(Arena *arena, const char *text)
{
    Parser parser = {arena, text};
    const Pattern *pattern = parse_pattern(&parser);
    assert(!*parser.at);
    return pattern;
}

static const Arg *capture(const Match *m, const char *name)
{
    for (size_t i = m->capture_count; i-- > 0;)
        if (same(m->captures[i].name, name))
            return &m->captures[i];
    return NULL;
}

void match_bind(Match *m, const char *name, Arg arg)
{
    assert(m->capture_count < MAX_CAPTURES);
    m->captures[m->capture_count++] = named(name, arg);
}

Value *matched(const Match *m, const char *name)
{
    const Arg *arg = capture(m, name);
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

Value *original_of(const Rewriter *rw, Value *value)
{
    return usage_of(rw, value)->original ? usage_of(rw, value)->original : value;
}

static Arg original_arg(const Rewriter *rw, const Arg *arg)
{
    return arg->kind == ARG_VALUE ? arg_value(original_of(rw, arg->value)) : *arg;
}

double matched_number(const Match *m, const char *name, double fallback)
{
    const Arg *arg = capture(m, name);
    return arg ? number_of(m->rw, (Arg[]){original_arg(m->rw, arg)}) : fallback;
}

int64_t matched_uses(const Match *m, const Value *value)
{
    int64_t uses = 0;
    for (size_t i = 0; i < m->node_count; i++)
        EACH (arg, m->nodes[i]->args)
            uses += arg->kind == ARG_VALUE && arg->value == value;
    return uses;
}

static bool is_self_contained(const Match *m)
{
    for (size_t i = 1; i < m->node_count; i++)
        EACH (output, m->nodes[i]->outputs)
            if (*output && usage_of(m->rw, *output)->uses != matched_uses(m, *output))
                return false;
    return true;
}

// What is still to be matched, as a list on the stack, so that any choice can be taken back.
typedef struct Goal {
    const Pattern *pattern;
    const Arg *arg;
    const Node *user; // NULL for the root
    const struct Goal *next;
} Goal;

typedef struct Search {
    Match match;
    const Rule *rule;
    Match *kept; // gets the match that the rule takes; may be NULL
} Search;

static bool solve(Search *s, const Goal *goal);

// NaN for a constant whose shape could give the result more axes than the other operands have.
static double scalar_operand(const Rewriter *rw, const Goal *goal)
{
    if (!goal->user)
        return NAN;
    Arg operand = original_arg(rw, goal->arg);
    double number = number_of(rw, &operand);
    int rank = operand.kind == ARG_VALUE && !isnan(number)
                   ? constant_of(rw, operand.value)->shape.rank
                   : 0;
    bool is_covered = rank == 0;
    EACH (arg, goal->user->args)
        is_covered |= arg != goal->arg && arg->kind == ARG_VALUE && rank_of(arg->value) >= rank;
    return is_covered ? number : NAN;
}

static bool is_number(const Rewriter *rw, const Goal *goal)
{
    double found = scalar_operand(rw, goal), wanted = goal->pattern->number;
    DType dtype = goal->user ? node_result(goal->user)->type.dtype : DTYPE_UNKNOWN;
    if (!dtype_is_float(dtype) || round_to_float(wanted, dtype) == wanted)
        return found == wanted;
    return round_to_float(found, dtype) == round_to_float(wanted, dtype);
}

static bool solve_operands(Search *s, const Goal *goal, const Node *node, bool swapped)
{
    const Pattern *pattern = goal->pattern;
    Goal operands[MAX_PARTS];
    const Goal *next = goal->next;
    for (int i = pattern->count; i-- > 0;) {
        const Arg *arg = operand_at(node, swapped ? 1 - i : i);
        if (!arg)
            return false;
        operands[i] = (Goal){pattern->parts[i], arg, node, next};
        next = &operands[i];
    }
    return solve(s, next);
}

static bool solve_node(Search *s, const Goal *goal)
{
    Match *m = &s->match;
    const Value *value = goal->arg->kind == ARG_VALUE ? goal->arg->value : NULL;
    const Node *node = value ? value->producer : NULL;
    if (!node || node->outputs.items[0] != value || usage_of(m->rw, value)->home != m->rw->graph)
        return false;
    int64_t opset = m->rw->opset;
    bool is_of_kind = op_has_kind(node->op, goal->pattern->kind) && node_is_plain(node, opset);
    bool is_copy = usage_of(m->rw, value)->original;
    if (!is_of_kind && !is_copy)
        return false;
    size_t count = m->node_count, place = 0;
    while (place < count && m->nodes[place] != node)
        place++;
    if (place == MAX_MATCHED_NODES) // only a chain of copies is so long
        return false;
    m->nodes[place] = node;
    m->node_count += place == count;
    bool solved =
        (is_of_kind && (solve_operands(s, goal, node, false) ||
                        (node_commutes(node, opset) && solve_operands(s, goal, node, true)))) ||
        (is_copy && solve_node(s, &(Goal){goal->pattern, node->args.items, node, goal->next}));
    m->node_count = count;
    return solved;
}

static bool solve_form(Search *s, const Goal *goal)
{
    const Pattern *pattern = goal->pattern;
    switch (pattern->form) {
    case FORM_ANY: return goal->arg->kind == ARG_VALUE && solve(s, goal->next);
    case FORM_NUMBER: return is_number(s->match.rw, goal) && solve(s, goal->next);
    case FORM_ANY_NUMBER: return !isnan(scalar_operand(s->match.rw, goal)) && solve(s, goal->next);
    case FORM_NODE: return solve_node(s, goal);
    case FORM_EITHER:
        for (int i = 0; i < pattern->count; i++)
            if (solve(s, &(Goal){pattern->parts[i], goal->arg, goal->user, goal->next}))
                return true;
    }
    return false;
}

static bool conclude(Search *s)
{
    Match *m = &s->match;
    bool is_taken = (s->rule->shares || is_self_contained(m)) &&
                    (!s->rule->rewrite || s->rule->rewrite(m->rw, m));
    if (is_taken && s->kept)
        *s->kept = *m;
    return is_taken;
}

static bool solve(Search *s, const Goal *goal)
{
    Match *m = &s->match;
    if (!goal)
        return conclude(s);
    const char *name = goal->pattern->name;
    const Arg *earlier = name ? capture(m, name) : NULL;
    if (earlier && (goal->arg->kind != ARG_VALUE || earlier->kind != ARG_VALUE ||
                    original_of(m->rw, earlier->value) != original_of(m->rw, goal->arg->value)))
        return false;
    size_t count = m->capture_count;
    if (name && !earlier)
        match_bind(m, name, *goal->arg);
    bool solved = solve_form(s, goal);
    m->capture_count = count;
    return solved;
}

static bool search_from(Search *s, Value *root)
{
    Rewriter *rw = s->match.rw;
    const Pattern **parsed = (const Pattern **)map_get_or_new_at(
        &rw->run->scratch, &rw->patterns, (uintptr_t)s->rule->pattern, sizeof(const Pattern *));
    if (!*parsed)
        *parsed = parse(&rw->run->scratch, s->rule->pattern);
    return solve(s, &(Goal){*parsed, (Arg[]){arg_value(root)}});
}

bool match_value(Match *m, const char *pattern, Value *root, bool (*accepts)(Rewriter *, Match *))
{
    return search_from(&(Search){{m->rw, m->context}, &(Rule){pattern, accepts, true}, m}, root);
}

static void try_rules(void *rules, Rewriter *rw)
{
    Search search = {{rw}, rules};
    while (search.rule->pattern && !search_from(&search, rewrite_result(rw)))
        search.rule++;
}

void apply_rules(PassRun *run, const Rule *rules)
{
    rewrite_each_node(run, try_rules, (void *)rules);
}

static Arg emit_pattern(Match *m, DType dtype, const Pattern *pattern)
{
    Rewriter *rw = m->rw;
    if (pattern->form == FORM_NUMBER)
        return emit_number(rw, pattern->number, dtype);
    if (pattern->form == FORM_ANY)
        return named(NULL, *capture(m, pattern->name));
    Arg operands[MAX_PARTS];
    for (int i = 0; i < pattern->count; i++)
        operands[i] = emit_pattern(m, dtype, pattern->parts[i]);
    const char *op = op_of_kind(pattern->kind, rw->model->dialect);
    return arg_value(rewrite_add_node(rw, op, operands, (size_t)pattern->count));
}

Value *match_emit(Match *m, DType dtype, const char *formula)
{
    Arena arena = {0};
    Value *result = emit_pattern(m, dtype, parse(&arena, formula)).value;
    arena_free(&arena);
    return result;
}
