// Where a trial of a region starts: values that it is computed from in both graphs, and that can be
// given other elements without contradicting one another.
#include "judge/equiv/trial.h"
#include "runtime/inputs.h"
#include "runtime/tensor/noise.h"

enum { MOST_WIDENINGS = 24 }; // pairs to go back past; a norm that is spelled out has nine
enum { MOST_STEPS_BETWEEN_MEMBERS = 16 }; // nodes to search for a path from one to another

typedef struct Search {
    Pairing *p;
    GraphCut *cut;
    Side *side;
} Search;

// Whether a cut may lie before this value of A, and so compute it and its partner again.
static bool can_pass(const Pairing *p, const Value *a)
{
    const ValueState *state = state_of(&p->a, a);
    const Judgement *j = state->partner ? state_of(&p->b, state->partner)->judgement : NULL;
    return a->producer && !state->invented && !state->blocked && (!j || j->verdict == VERDICT_OK);
}

// What follows from masks alone takes few values, and is best changed through those masks. What is
// empty has no elements to change.
static bool stops_at(void *context, const Value *value)
{
    const Search *search = context;
    const ValueState *state = state_of(search->side, value);
    const Value *a = value_in_a(search->side, value);
    if (!state->partner)
        return side_invents(search->side, value);
    if (state->depends <= DEPENDS_ON_SIZES || (a->producer && !can_pass(search->p, a)))
        return true;
    EACH (identity, search->cut->passed)
        if (*identity == identity_in_a(search->side, value))
            return false;
    return state->depends == DEPENDS_ON_NUMBERS && elements_in(held_by(&search->p->a, a)) != 0 &&
           state_of(&search->p->a, a)->depends == DEPENDS_ON_NUMBERS;
}

Dim entries_indexed_by(Pairing *p, const Value *a)
{
    ValueState *state = state_of(&p->a, a);
    if (!state->has_entries)
        state->entries = index_bound(p->a.model, p->a.exact.backend, a);
    state->has_entries = true;
    return state->entries;
}

static Member member_of(Pairing *p, const Value *a)
{
    DType dtype = held_by(&p->a, a)->traits.dtype;
    MemberKind kind = state_of(&p->a, a)->is_mask ? MEMBER_MASK
                      : dtype == DTYPE_BOOL       ? MEMBER_TRUTH
                      : dtype_is_float(dtype)     ? MEMBER_FLOAT
                                                  : MEMBER_INTEGER;
    return (Member){
        a,     held_by(&p->a, a), kind,
        dtype, value_interval(a), kind == MEMBER_INTEGER ? entries_indexed_by(p, a) : 0};
}

Member *cut_member(const Pairing *p, const GraphCut *cut, uint64_t identity)
{
    EACH (member, cut->members)
        if (state_of(&p->a, member->value)->identity == identity)
            return member;
    return NULL;
}

static void add_member(Search *search, const Value *value)
{
    Pairing *p = search->p;
    GraphCut *cut = search->cut;
    const ValueState *state = state_of(search->side, value);
    const Value *a = value_in_a(search->side, value);
    const Held *held = a ? held_by(&p->a, a) : NULL;
    if (!holds_tensor(held))
        return;
    bool is_position = cut->has_positions && state->depends == DEPENDS_ON_SIZES &&
                       dtype_is_integer(held->traits.dtype) && shape_count(shape_of(held)) > 1;
    if (state->depends <= DEPENDS_ON_SIZES && !is_position)
        return;
    if (!cut_member(p, cut, identity_in_a(search->side, value)))
        PUSH(&cut->arena, cut->members, member_of(p, a));
    Member *member = cut_member(p, cut, identity_in_a(search->side, value));
    *(search->side == &p->a ? &member->in_a : &member->in_b) = true;
    DType own = holds_tensor(state->stand_in) ? state->stand_in->traits.dtype : member->dtype;
    if (format_unit(format_of(own)) > format_unit(format_of(member->dtype)))
        member->dtype = own;
}

static Cone trace(Search *search, const Value *end, bool is_member)
{
    GraphCut *cut = search->cut;
    Cone cone = {0};
    PUSH(&cut->arena, cone.ends, (Value *)end);
    if (!end->producer || (is_member && stops_at(search, end)))
        add_member(search, end);
    else
        cone.nodes = tracer_find(&search->side->tracer, &cut->arena, end, stops_at, search).nodes;
    EACH (node, cone.nodes)
        EACH_OPERAND (operand, *node)
            if (!operand->producer ||
                (place_of(search->side, operand) && stops_at(search, operand)))
                add_member(search, operand);
    return cone;
}

// Where one graph only adds a node, the other's end is the very operand of that node.
static void trace_both(Pairing *p, GraphCut *cut)
{
    Pair pair = cut->pair;
    const ValueState *b = state_of(&p->b, pair.b);
    cut->members.count = 0;
    cut->cones.b = trace(&(Search){p, cut, &p->b}, pair.b,
                         b->partner && b->partner != pair.a && !b->judgement);
    cut->cones.a = trace(&(Search){p, cut, &p->a}, pair.a,
                         cut_member(p, cut, state_of(&p->a, pair.a)->identity) != NULL);
}

void cut_near(Pairing *p, Pair pair, bool has_positions, GraphCut *cut)
{
    *cut = (GraphCut){.pair = pair, .has_positions = has_positions};
    trace_both(p, cut);
}

void cut_at_inputs(Pairing *p, Pair pair, GraphCut *cut)
{
    *cut = (GraphCut){.pair = pair};
    Overrides inputs = {0};
    EACH (input, p->a.model->graph->inputs)
        if (state_of(&p->a, *input)->live) {
            add_member(&(Search){p, cut, &p->a}, *input);
            PUSH(&cut->arena, inputs, ((Override){*input}));
        }
    EACH (input, p->b.model->graph->inputs)
        if (state_of(&p->b, *input)->live)
            add_member(&(Search){p, cut, &p->b}, *input);
    if (pair.a)
        cut->cones = cones_onward(p, &cut->arena, &inputs, (Pairs){&pair, 1});
}

static bool follows_from_member(const Pairing *p, const GraphCut *cut, const Node *node,
                                int *steps_left)
{
    EACH_OPERAND (operand, node) {
        const ValueState *state = state_of(&p->a, operand);
        if (state->depends == DEPENDS_ON_NUMBERS &&
            (cut_member(p, cut, state->identity) ||
             (operand->producer && (*steps_left)-- > 0 &&
              follows_from_member(p, cut, operand->producer, steps_left))))
            return true;
    }
    return false;
}

// The latest member that only one graph reads, or that is computed from another.
static const Member *next_to_pass(const Pairing *p, const GraphCut *cut)
{
    const Member *latest = NULL;
    EACH (member, cut->members)
        if (can_pass(p, member->value) &&
            (!latest || place_of(&p->a, member->value) > place_of(&p->a, latest->value)) &&
            (member->in_a != member->in_b ||
             follows_from_member(p, cut, member->value->producer,
                                 &(int){MOST_STEPS_BETWEEN_MEMBERS})))
            latest = member;
    return latest;
}

bool cut_is_lopsided(const GraphCut *cut)
{
    EACH (member, cut->members)
        if (member->in_a != member->in_b)
            return true;
    return false;
}

bool cut_widen(Pairing *p, GraphCut *cut)
{
    size_t passed = cut->passed.count;
    const Member *next = next_to_pass(p, cut);
    for (int step = 0; next && step < MOST_WIDENINGS; step++) {
        PUSH(&cut->arena, cut->passed, state_of(&p->a, next->value)->identity);
        trace_both(p, cut);
        next = cut_is_lopsided(cut) ? next_to_pass(p, cut) : NULL;
    }
    if (next) {
        cut->passed.count = passed;
        trace_both(p, cut);
    }
    return cut->passed.count > passed;
}
