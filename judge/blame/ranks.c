// Blame among ranks, each of which computes from its own replica of a value.
//
// Replicas that differ are each judged, and the walk goes on from one that passed. A value that
// then fails is judged again from its own rank's replicas, and a sharded one share by share. If
// that clears it, it is right, or inherits what is wrong with those replicas. If not, it is a
// finding of its own, unless the ranks may have exchanged something within its span: then no one
// rank's replicas give it, and the evidence cannot tell.
#include "judge/blame/blame.h"

static bool is_in_use(const Blamer *b, const Replica *replica)
{
    return standing_of(b->replayer, replica->standing.key->value)->key == replica->standing.key;
}

// Its last, if the walk does not go on from that; or else NULL.
static const Replica *replica_on(const Blamer *b, const Value *value, int rank)
{
    const Replica *own = NULL;
    EACH (replica, blame_of(b, value)->replicas)
        own = key_is_on_rank(replica->standing.key, rank) ? replica : own;
    return own && rank != NO_RANK && !is_in_use(b, own) ? own : NULL;
}

RankSources take_rank_sources(Blamer *b, Span *span, int rank)
{
    RankSources own = {0};
    EACH (node, span->nodes)
        EACH_OPERAND (operand, *node) {
            const Replica *replica = replica_on(b, operand, rank);
            Standing *standing = standing_of(b->replayer, operand);
            own.fault = own.fault || !replica ? own.fault : replica->fault;
            if (replica && replica->standing.captured && standing->captured) {
                PUSH(&span->arena, own.replaced, *standing);
                *standing = replica->standing;
            }
        }
    return own;
}

void put_back_sources(Blamer *b, const RankSources *own)
{
    EACH (standing, own->replaced)
        *standing_of(b->replayer, standing->key->value) = *standing;
}

// A faulty replica of a source, for which `counts` holds, and that the span does not start from.
static const Value *fault_left_aside(const Blamer *b, const Span *span,
                                     bool (*counts)(const Replica *, const Key *))
{
    EACH (node, span->nodes)
        EACH_OPERAND (operand, *node)
            EACH (replica, blame_of(b, operand)->replicas)
                if (replica->fault && !is_in_use(b, replica) &&
                    (!counts || counts(replica, span->standing->key)))
                    return replica->fault;
    return NULL;
}

const Value *fault_in_other_replicas(const Blamer *b, const Span *span)
{
    return fault_left_aside(b, span, NULL);
}

// Ranks that end with the same elements from different sources have exchanged something. And
// nothing can be computed from a replica of the wrong shape.
static bool has_reached(const Replica *replica, const Key *key)
{
    return key_is_on_rank(key, key_rank(replica->standing.key));
}

// One product splits a tensor among the ranks, and the next one's results are added over them.
static bool may_hide_all_reduce(const Blamer *b, const Span *span)
{
    Arena scratch = {0};
    Map follows_product = {0};
    bool has_two = false;
    EACH (value, span->values) {
        bool *follows = map_get_or_new_at(&scratch, &follows_product, (*value)->id, sizeof(bool));
        EACH_OPERAND (operand, (*value)->producer)
            *follows |=
                *(bool *)map_get_or_new_at(&scratch, &follows_product, operand->id, sizeof(bool));
        if (standing_of(b->replayer, *value)->lowerings & 1U << LOWERING_MATMUL) {
            has_two |= *follows;
            *follows = !standing_of(b->replayer, *value)->traits.constant;
        }
    }
    arena_free(&scratch);
    return has_two;
}

// The captured elements of the rank's share, amid our own for the others. NULL if there are none.
static const Data *share_alone(Arena *arena, Span *span, const Origins *origins, int rank)
{
    const View *captured = &span->standing->captured->view;
    Trial trial;
    View exact;
    trial_replay(&trial, span, span->rules);
    Data *share = trial_fetch(&trial, &exact) ? data_copy(arena, &exact, captured->dtype) : NULL;
    trial_end(&trial);
    const char *elements = data_copy(arena, captured, captured->dtype)->view.base;
    bool *is_its = NEW_ARRAY(arena, bool, origins->keys.count);
    for (size_t i = 0; i < origins->keys.count; i++)
        is_its[i] = ranked_key(origins->keys.items[i]).rank == rank;
    size_t size = (size_t)dtype_traits(captured->dtype).bits / 8;
    for (size_t i = 0, count = (size_t)shape_count(&captured->shape); share && i < count; i++)
        if (is_its[origins->places[i]])
            memcpy((char *)share->view.base + i * size, elements + i * size, size);
    return share;
}

static Judgement judge_share(Blamer *b, Span *span, const Judgement *whole, const Origins *origins,
                             int rank)
{
    RankSources own = take_rank_sources(b, span, rank);
    Judgement j = *whole;
    if (!own.replaced.count && !own.fault && whole->tally.failed &&
        ranked_key(origin_at(origins, whole->witness.position)).rank == rank)
        return j;
    Arena scratch = {0};
    Standing *standing = standing_of(b->replayer, span->value);
    const Data *captured = standing->captured, *share = share_alone(&scratch, span, origins, rank);
    if (share) {
        j = judgement_new(whole->key, whole->captured);
        standing->captured = share;
        judge_with_full_budget(span, &j);
        span_forget_leeway(span);
        standing->captured = captured;
    }
    put_back_sources(b, &own);
    arena_free(&scratch);
    if (own.fault && (j.verdict != VERDICT_WRONG || !own.replaced.count))
        set_inherited(&j, own.fault);
    return j;
}

// The whole takes the gravest of their verdicts, unless all ranks had the same sources: an error
// too small to show in any one share may still show in all of them together.
static void judge_shares(Blamer *b, const Span *whole, Judgement *j, const Origins *origins)
{
    static const int GRAVITY[VERDICT_COUNT] = {[VERDICT_INHERITED] = 1,
                                               [VERDICT_UNCHECKED] = 2,
                                               [VERDICT_OVERFLOW] = 3,
                                               [VERDICT_WRONG] = 3};
    Span span = span_find(b->replayer, whole->value, NULL); // with a leeway of its own
    Ranks ranks = {0}, wrong = {0}, right = {0};
    EACH (key, origins->keys)
        ranks_add(&span.arena, &ranks, ranked_key(*key).rank);
    Judgement gravest = {0};
    bool have_own_sources = false;
    EACH (rank, ranks) {
        EACH (node, span.nodes)
            EACH_OPERAND (operand, *node)
                have_own_sources |= replica_on(b, operand, *rank) != NULL;
        Judgement share = judge_share(b, &span, j, origins, *rank);
        if (share.verdict == VERDICT_WRONG || share.verdict == VERDICT_OK)
            ranks_add(b->replayer->arena, share.verdict == VERDICT_OK ? &right : &wrong, *rank);
        if (!gravest.value || GRAVITY[share.verdict] > GRAVITY[gravest.verdict])
            gravest = share;
    }
    span_free(&span);
    if (have_own_sources && gravest.verdict == VERDICT_INHERITED)
        set_inherited(j, gravest.origin);
    else if (have_own_sources)
        *j = gravest;
    if (wrong.count) {
        j->wrong_ranks = wrong;
        j->right_ranks = right;
    }
}

void judge_by_ranks(Blamer *b, Span *span, Judgement *j, const RankSources *own)
{
    if (j->verdict != VERDICT_WRONG || !shapes_equal(&j->expected, &j->captured.shape)) {
        if (own->fault && j->verdict != VERDICT_WRONG)
            set_inherited(j, own->fault);
        return;
    }
    Origins origins = origins_of(&span->arena, j->key);
    const Value *fault = fault_in_other_replicas(b, span);
    bool is_sum_over_ranks = !origins.are_shares && key_rank(j->key) == NO_RANK;
    if ((fault || own->fault) && (is_sum_over_ranks || may_hide_all_reduce(b, span)))
        set_inherited(j, fault ? fault : own->fault);
    else if (origins.are_shares && dtype_is_float(j->captured.dtype))
        judge_shares(b, span, j, &origins);
    else if ((fault = fault_left_aside(b, span, has_reached)))
        set_inherited(j, fault);
    else if (origins.terms.count && dtype_is_float(j->captured.dtype))
        find_wrong_term(b, span, j, &origins);
}

void locate_finding(Arena *arena, Judgement *j)
{
    if (j->worst_key)
        return;
    Arena scratch = {0};
    Origins origins = origins_of(&scratch, j->key);
    bool has_witness = j->tally.failed && shapes_equal(&j->expected, &j->captured.shape);
    j->worst_key = has_witness ? origin_at(&origins, j->witness.position) : origins.keys.items[0];
    j->is_in_share = origins.are_shares && has_witness;
    arena_free(&scratch);
    if (key_rank(j->key) != NO_RANK)
        ranks_add_of_key(arena, &j->wrong_ranks, j->key);
}

// Tells the findings among the value's replicas of those that passed.
static void note_right_ranks(Blamer *b, const Value *value)
{
    Ranks right = {0};
    EACH (replica, blame_of(b, value)->replicas)
        if (replica->verdict == VERDICT_OK)
            ranks_add_of_key(b->replayer->arena, &right, replica->standing.key);
    for (size_t i = b->judgements->count; i-- > 0 && b->judgements->items[i].value == value;) {
        Judgement *j = &b->judgements->items[i];
        if (verdict_is_finding(j->verdict) && key_rank(j->key) != NO_RANK)
            EACH (rank, right)
                if (!key_is_on_rank(j->key, *rank))
                    ranks_add(b->replayer->arena, &j->right_ranks, *rank);
    }
}

static int fitness_of(const Replica *replica)
{
    return (replica->standing.captured != NULL) + !replica->fault +
           (replica->verdict == VERDICT_OK);
}

void follow_replica(Blamer *b, const Judgement *j, const Standing *before)
{
    Blame *blame = blame_of(b, j->value);
    Standing *standing = standing_of(b->replayer, j->value);
    if (!is_followed_by_replica(j->key) && (j->key->next || !blame->replicas.count))
        return;
    PUSH(b->replayer->arena, blame->replicas,
         ((Replica){*standing, j->verdict, verdict_is_finding(j->verdict) ? j->value : j->origin}));
    if (j->key->next) {
        *standing = *before;
        blame->in_span_of = NULL;
        return;
    }
    const Replica *fittest = blame->replicas.items;
    EACH (replica, blame->replicas)
        fittest = fitness_of(replica) >= fitness_of(fittest) ? replica : fittest;
    *standing = fittest->standing;
    blame->in_span_of = standing->captured ? NULL : fittest->fault;
    note_right_ranks(b, j->value);
}
