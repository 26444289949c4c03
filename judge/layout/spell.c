// A cut as a binding, with no step that changes nothing.
#include "judge/layout/layout.h"

typedef struct Spelling {
    Arena *arena;
    const Cut *cut;
    int64_t tokens;
    const Binding *x; // so far
    Shape shape;      // of that
} Spelling;

static Binding *apply(Spelling *s, BindingKind kind)
{
    Binding *binding = arena_copy(s->arena, &(Binding){kind}, sizeof *binding);
    PUSH(s->arena, binding->operands, s->x);
    s->x = binding;
    return binding;
}

static void reshape(Spelling *s, const Shape *shape)
{
    if (shapes_equal(&s->shape, shape))
        return;
    Shape *sizes = &apply(s, BINDING_RESHAPE)->numbers;
    *sizes = s->shape = *shape;
    for (int axis = 0; axis < sizes->rank; axis++)
        if (sizes->dims[axis] == s->tokens) {
            sizes->dims[axis] = -1;
            break;
        }
}

static void slice(Spelling *s)
{
    const Cut *cut = s->cut;
    Subscript *subscript = &apply(s, BINDING_SLICE)->subscript;
    for (int axis = 0; axis < cut->whole.rank; axis++) {
        bool is_whole = cut->size.dims[axis] == cut->whole.dims[axis];
        subscript->ranges[axis] = (AxisRange){
            cut->start[axis], is_whole ? INT64_MAX : cut->start[axis] + cut->size.dims[axis], 1};
        if (!is_whole)
            subscript->count = subscript->before_ellipsis = axis + 1;
    }
    s->shape = cut->size;
}

static void permute(Spelling *s)
{
    const Shape *order = &s->cut->order;
    apply(s, BINDING_PERMUTE)->numbers = *order;
    for (int place = 0; place < order->rank; place++)
        s->shape.dims[place] = s->cut->size.dims[order->dims[place]];
}

static Shape without_batch_axis(const Cut *cut, Shape shape)
{
    if (shape.rank > 1 && shape.dims[0] == 1 &&
        (cut->shards == 1 || shape.rank > cut->shard.rank - cut->axis))
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape;
}

static const Binding *spell_shard(Spelling s)
{
    const Cut *cut = s.cut;
    if (cut->is_sliced || cut->is_permuted)
        reshape(&s, &cut->whole);
    if (cut->is_sliced)
        slice(&s);
    if (cut->is_permuted)
        permute(&s);
    const Shape wanted = without_batch_axis(cut, cut->shard);
    if (!shapes_equal(&s.shape, &cut->shard))
        reshape(&s, &wanted);
    return s.x;
}

static const Binding *key_binding(Arena *arena, const char *key)
{
    return arena_copy(arena, &(Binding){BINDING_KEY, .key = key}, sizeof(Binding));
}

const Binding *cut_as_binding(Arena *arena, const Cut *cut, const Stack *stack,
                              const char *const *keys, int64_t tokens)
{
    Spelling s = {arena, cut, tokens, key_binding(arena, keys[0]), stack->views->shape};
    int pieces = stack->pieces.count;
    Binding *all =
        pieces || stack->is_sum ? apply(&s, pieces ? BINDING_CONCAT : BINDING_SUM) : NULL;
    for (int i = 1; all && i < MAX(pieces, stack->count); i++)
        PUSH(arena, all->operands, key_binding(arena, keys[i]));
    if (pieces)
        all->numbers = (Shape){1, {stack->pieces.axis - s.shape.rank}};
    if (cut->shards == 1)
        return spell_shard(s);
    Binding *joined = NEW(arena, Binding);
    *joined = (Binding){BINDING_CONCAT, .numbers = {1, {cut->axis - cut->shard.rank}}};
    for (int shard = 0, rank = 0; shard < cut->shards; shard++, rank += cut->rank_step) {
        s.x = key_binding(arena, keys[rank]);
        PUSH(arena, joined->operands, spell_shard(s));
    }
    return joined;
}
