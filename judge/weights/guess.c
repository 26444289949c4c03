// Guessing how the weights that B gained are made of those that A lost, where nothing recorded it.
//
// A gained weight is filled along one of its axes with lost weights that agree with it on the
// others, as they are or transposed. One whole piece is a renaming, several are a join, and a part
// of one is a cut, which the next gained weight goes on from. Pieces are taken by the likeness of
// their names, and then in the order in which A reads them.
//
// A guess that is wrong makes a sound pass look wrong, so no finding may rest on one.
#include "judge/weights/originals.h"

#include "ir/base/text.h"

#include <inttypes.h>

typedef struct LostWeight {
    const Original *original;
    int axis;      // along which it has been cut, if `taken` is not 0
    int64_t taken; // so far, along that axis
} LostWeight;

typedef VEC(LostWeight) LostWeights;

typedef struct Filling {
    const char *recipe; // NULL if the weight cannot be filled in this way
    LostWeights left;
    int cuts;        // pieces that are not a whole weight
    size_t likeness; // of the first piece's name
} Filling;

// The length of the whole parts of their paths that they share at one end, which `step` leads from.
static size_t shared_path(const char *a, const char *b, size_t most, ptrdiff_t step)
{
    size_t shared = 0, i = 0;
    for (; i < most && *a == *b; i++, a += step, b += step)
        shared = *a == '.' ? i + 1 : shared;
    return i == most ? most : shared;
}

// A join keeps the module's path, and a model that was wrapped in another keeps the rest.
static size_t likeness_of(const char *a, const char *b)
{
    size_t most = MIN(strlen(a), strlen(b));
    return shared_path(a, b, most, 1) + shared_path(a + strlen(a), b + strlen(b), most, -1);
}

static bool fits(const LostWeight *lost, Shape wanted, int axis, DType dtype)
{
    const Shape *shape = &lost->original->shape;
    if (shape->rank != wanted.rank || (lost->taken && lost->axis != axis) ||
        dtype_is_float(dtype) != dtype_is_float(lost->original->weight->data->view.dtype))
        return false;
    wanted.dims[axis] = shape->dims[axis];
    return lost->taken < shape->dims[axis] && shapes_equal(shape, &wanted);
}

static LostWeight *best_piece(LostWeights lost, const Original *gained, Shape wanted, int axis)
{
    LostWeight *best = NULL;
    EACH (each, lost)
        if (fits(each, wanted, axis, gained->weight->data->view.dtype) &&
            (!best || likeness_of(each->original->name, gained->name) >
                          likeness_of(best->original->name, gained->name)))
            best = each;
    return best;
}

static Filling fill(Arena *arena, LostWeights lost, const Original *gained, int axis,
                    bool transposes)
{
    Shape wanted = gained->shape;
    if (transposes)
        wanted = (Shape){2, {wanted.dims[1], wanted.dims[0]}};
    Filling filling = {.left = lost};
    filling.left.items = arena_copy(arena, lost.items, lost.count * sizeof *lost.items);
    Text pieces = {0};
    int count = 0;
    int64_t needed = wanted.dims[axis];
    for (LostWeight *piece; needed && (piece = best_piece(filling.left, gained, wanted, axis));
         count++) {
        int64_t size = piece->original->shape.dims[axis], length = MIN(needed, size - piece->taken);
        text_format(&pieces, "%s%s", count ? ", " : "", piece->original->recipe);
        for (int before = 0; length < size && before <= axis; before++)
            text_add(&pieces, before ? ":, " : "[");
        if (length < size)
            text_format(&pieces, "%" PRId64 ":%" PRId64 "]", piece->taken, piece->taken + length);
        filling.cuts += length < size;
        filling.likeness =
            count ? filling.likeness : likeness_of(piece->original->name, gained->name);
        *piece = (LostWeight){piece->original, axis, piece->taken + length};
        needed -= length;
    }
    const char *recipe = text_finish(&pieces, arena);
    recipe = count > 1 ? arena_format(arena, "concat(%s, %d)", recipe, axis) : recipe;
    recipe = transposes ? arena_format(arena, "permute(%s, 1, 0)", recipe) : recipe;
    filling.recipe = count && !needed ? recipe : NULL;
    return filling;
}

static bool is_likelier(const Filling *x, const Filling *y)
{
    return x->recipe && (!y->recipe || x->likeness > y->likeness ||
                         (x->likeness == y->likeness && x->cuts < y->cuts));
}

// As a bias gains axes of size 1, or a 1x1 convolution becomes a matmul.
static const char *guess_reshaped(Arena *arena, LostWeights lost, const Original *gained)
{
    EACH (each, lost) {
        const Shape *shape = &each->original->shape;
        if (each->taken || shape_count(shape) != shape_count(&gained->shape))
            continue;
        *each = (LostWeight){each->original, 0, INT64_MAX};
        Text text = {0};
        text_format(&text, "reshape(%s", each->original->recipe);
        for (int axis = 0; axis < gained->shape.rank; axis++)
            text_format(&text, ", %" PRId64, gained->shape.dims[axis]);
        text_add_char(&text, ')');
        const char *reshaped = text_finish(&text, arena);
        return shapes_equal(shape, &gained->shape) ? each->original->recipe : reshaped;
    }
    return NULL;
}

static int compare_readers(const void *a, const void *b)
{
    const Original *x = *(Original *const *)a, *y = *(Original *const *)b;
    return x->use.first != y->use.first ? ORDER_OF(x->use.first, y->use.first)
                                        : ORDER_OF(x->weight->id, y->weight->id);
}

void guess_recipes(Arena *arena, Originals lost, Originals gained, RecipeGuess guess)
{
    if (guess != GUESS_DECLARED_ORDER) {
        SORT(lost, compare_readers);
        SORT(gained, compare_readers);
    }
    LostWeights left = {0};
    EACH (original, lost)
        PUSH(arena, left, ((LostWeight){*original}));
    EACH (original, gained) {
        Arena scratch = {0};
        int rank = (*original)->shape.rank;
        Filling best = {0};
        for (int way = 0; way < (rank == 2 ? 4 : rank); way++) {
            bool transposes = rank == 2 && (way < 2) == (guess == GUESS_TRANSPOSED);
            Filling filling = fill(&scratch, left, *original, way % rank, transposes);
            best = is_likelier(&filling, &best) ? filling : best;
        }
        if (best.recipe)
            memcpy(left.items, best.left.items, left.count * sizeof *left.items);
        (*original)->guessed =
            best.recipe ? arena_string(arena, best.recipe) : guess_reshaped(arena, left, *original);
        arena_free(&scratch);
    }
}
