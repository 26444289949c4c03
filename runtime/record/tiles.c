// A large expression is computed a tile at a time, each in a small record of its own, so that no
// large tensor exists on the way to it. What all tiles need whole is computed once.
//
// On the CPU, a tensor of over 2²³ elements is tiled. An uncaptured value of over 2²⁵ is not
// computed where it is made, but in parts by each tile that needs one, so attention that is spelled
// out in several nodes takes no more memory than a fused one. A GPU's sizes follow its memory, and
// are up to eight times as large. Scatters, reversals, expressions of over 1,000 operations, and
// whatever tiles would take over three times the work for, are computed whole.
#include "runtime/record/boxes.h"
#include "runtime/record/internal.h"

// As factors: how much work may be repeated so that a tile fits a block, and so that it fits a
// cache.
#define WORK_TO_SAVE_MEMORY 3.0
#define WORK_TO_SAVE_TIME 1.25

enum { CACHES_IN_A_BLOCK = 32 };  // so a CPU's tile is 1 MB of doubles
enum { MOST_PIECES_OF_ONE = 32 }; // beyond that, an expression is computed whole
// As work: starting a run of adjacent elements, and mapping the pages that all of them lie across.
#define WORK_OF_A_RUN 32.0
#define WORK_OF_A_BYTE_CROSSED 1e-3

typedef struct Piece {
    const Expr *of;
    Box box;
    Expr *copy;
} Piece;

// One visit to all that a tile is computed from.
typedef struct Cut {
    Record *whole;
    Record tile;
    VEC(Piece) pieces;
    double work, shared_work; // of the tile; and of what is computed once for all
    int64_t largest;          // of the tile's own tensors
    bool is_in_place;         // its parts go into the whole record, and nothing is computed yet
} Cut;

static Record *record_of_parts(Cut *cut)
{
    return cut->is_in_place ? cut->whole : &cut->tile;
}

bool expr_involves_large(Record *r, Expr *x)
{
    if (!r->has_large || x->ready)
        return false;
    if (x->survey != r->rounds + 1) {
        x->survey = r->rounds + 1;
        x->involves_large =
            x->kind != EXPR_VIEW && x->kind != EXPR_CONSTANT && record_finds_large(r, &x->shape);
        for (int i = 0; i < x->operand_count && !x->involves_large; i++)
            x->involves_large = expr_involves_large(r, x->operands[i]);
    }
    return x->involves_large;
}

static Cut cut_begin(Record *r)
{
    return (Cut){r, {r->backend, r->symbols, r->mirrors, .meter = r->meter, .is_tile = true}};
}

static void cut_end(Cut *cut)
{
    if (cut->tile.error.failed)
        error_set(&cut->whole->error, "%s", cut->tile.error.text);
    record_free(&cut->tile);
}

static bool encloses(const Box *outer, const Box *box)
{
    for (int axis = 0; axis < box->size.rank; axis++)
        if (box->start[axis] < outer->start[axis] ||
            box->start[axis] + box->size.dims[axis] > outer->start[axis] + outer->size.dims[axis])
            return false;
    return true;
}

// One part alone takes any piece that has the box in it. A thorough budget slices each product's
// operands, and two products in a row would otherwise scatter it.
static const Piece *piece_of(const Cut *cut, const Expr *x, const Box *box)
{
    EACH (piece, cut->pieces)
        if (piece->of == x && encloses(&piece->box, box) &&
            (cut->is_in_place || shapes_equal(&piece->box.size, &box->size)))
            return piece;
    return NULL;
}

// Tiles share what is small, as they need all of it between them. One part alone does not.
static bool is_taken_whole(const Cut *cut, Expr *x, const Box *box)
{
    if ((cut->is_in_place ? x->ready : !expr_involves_large(cut->whole, x)) ||
        !expr_is_divisible(x))
        return true;
    if (x->kind != EXPR_VIEW)
        return shapes_equal(&box->size, &x->shape);
    Box under = box_of_operand(x, 0, box);
    return is_taken_whole(cut, x->operands[0], &under);
}

static double work_of_reading(const Expr *x, const Box *box)
{
    View whole =
        x->kind == EXPR_VIEW || x->ready ? x->array.view : view_packed(NULL, DTYPE_F64, &x->shape);
    View part = view_of_box(whole, box);
    int64_t run = 0;
    for (int axis = 0; axis < part.shape.rank; axis++)
        run = whole.strides[axis] == 1 ? MAX(run, part.shape.dims[axis]) : run;
    ByteRange bytes = view_byte_range(&part);
    return (double)shape_count(&box->size) * (run ? 1 + WORK_OF_A_RUN / (double)run : 1) +
           WORK_OF_A_BYTE_CROSSED * (double)(bytes.end - bytes.first);
}

// A chain of shifted slices doubles the pieces at each link.
static bool is_too_scattered(const Cut *cut, const Expr *x)
{
    int count = 0;
    EACH (piece, cut->pieces)
        count += piece->of == x;
    return count >= MOST_PIECES_OF_ONE;
}

static void weigh(Cut *cut, Expr *x, Box box, bool is_shared)
{
    if (shape_count(&box.size) == 0 || x->kind == EXPR_CONSTANT)
        return;
    box = box_computable(x, box);
    if (!expr_involves_large(cut->whole, x)) {
        *(is_shared ? &cut->shared_work : &cut->work) += work_of_reading(x, &box);
        return;
    }
    if (is_taken_whole(cut, x, &box) || is_too_scattered(cut, x)) {
        is_shared = true;
        box = (Box){x->shape};
    }
    if (piece_of(cut, x, &box))
        return;
    PUSH(&cut->tile.arena, cut->pieces, ((Piece){x, box}));
    *(is_shared ? &cut->shared_work : &cut->work) += expr_work(x, &box.size);
    if (!is_shared && x->kind != EXPR_VIEW)
        cut->largest = MAX(cut->largest, shape_count(&box.size));
    for (int i = 0; i < x->operand_count; i++)
        weigh(cut, x->operands[i],
              expr_is_divisible(x) ? box_of_operand(x, i, &box) : (Box){x->operands[i]->shape},
              is_shared);
}

typedef struct Tiling {
    Shape tile;
    double work;
    int64_t largest;
} Tiling;

static int64_t tiles_along(const Shape *shape, const Shape *tile, int axis)
{
    return (shape->dims[axis] + tile->dims[axis] - 1) / tile->dims[axis];
}

static Tiling tiling_by(Record *r, Expr *const *roots, int count, const Shape *tile)
{
    Cut cut = cut_begin(r);
    for (int i = 0; i < count; i++)
        weigh(&cut, roots[i], (Box){*tile}, false);
    double tiles = (double)shape_count(&roots[0]->shape) / (double)shape_count(tile);
    bool is_one = tiles == 1;
    Tiling tiling = {*tile, cut.work * tiles + cut.shared_work,
                     is_one ? INT64_MAX : MAX(cut.largest, shape_count(tile))};
    cut_end(&cut);
    return tiling;
}

// Halves the axis that repeats the least work, until all is small. No operator is known here: rows
// win in a softmax, and rows and columns in turn in a product.
static Shape choose_tile(Record *r, Expr *const *roots, int count)
{
    Tiling chosen = tiling_by(r, roots, count, &roots[0]->shape);
    double least_work = chosen.work;
    int64_t block = r->backend->block_elements;
    while (chosen.largest > (r->backend->host ? block : block / CACHES_IN_A_BLOCK)) {
        Tiling best = {.work = INFINITY};
        for (int axis = 0; axis < chosen.tile.rank; axis++) {
            Shape half = chosen.tile;
            half.dims[axis] = (half.dims[axis] + 1) / 2;
            Tiling next = chosen.tile.dims[axis] > 1 ? tiling_by(r, roots, count, &half) : best;
            best = next.work < 0.999 * best.work ? next : best; // a draw goes to the outer axis
        }
        if (best.work >
            least_work * (chosen.largest > block ? WORK_TO_SAVE_MEMORY : WORK_TO_SAVE_TIME))
            break;
        chosen = best;
    }
    return chosen.tile;
}

static Expr *sliced(Record *r, Expr *x, const Box *have, const Box *wanted)
{
    for (int axis = 0; axis < wanted->size.rank; axis++)
        x = expr_slice(r, x, axis, wanted->start[axis] - have->start[axis], wanted->size.dims[axis],
                       1);
    return x;
}

static Expr *cut_out(Cut *cut, Expr *x, const Box *box);

static Expr *rebuilt(Cut *cut, Expr *x, const Box *box)
{
    Record *r = record_of_parts(cut);
    bool needs_packed = x->kind == EXPR_VIEW || x->kind == EXPR_GROUPED_SQUARES;
    VEC(Expr *) operands = {0};
    for (int i = 0; i < x->operand_count; i++) {
        Box part = box_of_operand(x, i, box);
        if (x->kind == EXPR_CONCAT && shape_count(&part.size) == 0)
            continue;
        Expr *operand = cut_out(cut, x->operands[i], &part);
        PUSH(&r->arena, operands,
             needs_packed && operand->kind == EXPR_VIEW ? MAP(r, FN_COPY, operand) : operand);
    }
    Expr *copy = expr_like(r, x, &box->size, operands.items, (int)operands.count);
    if (x->kind == EXPR_VIEW)
        box_under_view(x, box, &copy->array.view);
    return copy;
}

static Expr *cut_out(Cut *cut, Expr *x, const Box *box)
{
    Record *r = record_of_parts(cut);
    if (x->kind == EXPR_CONSTANT)
        return expr_like(r, x, &box->size, NULL, 0);
    Box computed = box_computable(x, *box);
    if (shape_count(&box->size) == 0)
        return expr_broadcast(r, x->is_float ? expr_float(r, 0) : expr_int(r, 0), &box->size);
    if (is_taken_whole(cut, x, &computed) || is_too_scattered(cut, x)) {
        if (cut->is_in_place)
            return sliced(r, x, &(Box){0}, box);
        if (!x->ready && !record_compute(cut->whole, &x, 1))
            error_set(&r->error, "%s", cut->whole->error.text);
        return sliced(r, expr_array(r, &x->array), &(Box){0}, box);
    }
    const Piece *known = piece_of(cut, x, &computed);
    if (known)
        return sliced(r, known->copy, &known->box, box);
    Expr *copy = rebuilt(cut, x, &computed);
    PUSH(&r->arena, cut->pieces, ((Piece){x, computed, copy}));
    return sliced(r, copy, &computed, box);
}

void expr_narrow(Record *r, Expr **roots, int count, const Box *box)
{
    Cut cut = {r, .is_in_place = true};
    const Shape *shape = &roots[0]->shape;
    for (int i = 0; i < count && !r->error.failed; i++)
        if (roots[i])
            roots[i] = cut_out(&cut, expr_broadcast(r, roots[i], shape), box);
}

// In row-major order. False past the last.
static bool tile_at(const Shape *shape, const Shape *tile, int64_t index, Box *box)
{
    *box = (Box){*tile};
    for (int axis = shape->rank; axis-- > 0; index /= tiles_along(shape, tile, axis)) {
        box->start[axis] = index % tiles_along(shape, tile, axis) * tile->dims[axis];
        box->size.dims[axis] = MIN(tile->dims[axis], shape->dims[axis] - box->start[axis]);
    }
    return index == 0;
}

// The parts of `roots`, which last until cut_end.
static Expr **cut_all(Cut *cut, Expr *const *roots, int count, const Box *box)
{
    Expr **parts = NEW_ARRAY(&cut->tile.arena, Expr *, (size_t)count);
    for (int i = 0; i < count; i++)
        parts[i] = cut_out(cut, roots[i], box);
    return parts;
}

static void copy_into(Cut *cut, const Expr *part, const Array *target, const Box *box)
{
    const Backend *host = backend_host(cut->tile.backend);
    View elements;
    if (!array_fetch(&part->array, &elements, &cut->tile.error))
        return;
    MapArgs copy = {view_coalesced(view_of_box(target->view, box)),
                    {view_coalesced(elements)},
                    {{.function = FN_LOAD}},
                    1};
    host->launch(host, KERNEL_MAP, &copy, shape_count(&box->size));
}

static bool is_cut_by(Record *r, Expr *x, const Shape *tile)
{
    Box first = box_computable(x, (Box){*tile});
    return !is_taken_whole(&(Cut){r}, x, &first);
}

// The results gather on the host, which has more room than a device.
static void compute_alike(Record *r, Expr *const *roots, int count, const Shape *tile)
{
    Expr **results = NEW_ARRAY(&r->arena, Expr *, (size_t)count);
    for (int i = 0; i < count; i++)
        results[i] = expr_on_host(r, &roots[i]->shape, roots[i]->is_float, &(Cell *){NULL});
    Box box;
    for (int64_t index = 0; !r->error.failed && tile_at(&roots[0]->shape, tile, index, &box);
         index++) {
        Cut cut = cut_begin(r);
        Expr **parts = cut_all(&cut, roots, count, &box);
        if (record_compute(&cut.tile, parts, count))
            for (int i = 0; i < count; i++)
                copy_into(&cut, parts[i], &results[i]->array, &box);
        cut_end(&cut);
    }
    for (int i = 0; i < count && !r->error.failed; i++)
        if (!roots[i]->ready) {
            roots[i]->array = array_share(&results[i]->array);
            roots[i]->ready = roots[i]->plan.pinned = true;
            PUSH(&r->arena, r->computed, roots[i]);
        }
}

// What has the memory that a root needs. NULL if nothing large is on the way to that.
static Expr *large_owner(Record *r, Expr *root)
{
    Expr *owner = root && root->kind == EXPR_VIEW && root->operand_count ? root->operands[0] : root;
    return owner && expr_involves_large(r, owner) ? owner : NULL;
}

void tiles_compute(Record *r, Expr *const *roots, int count)
{
    for (int i = 0; i < count && !r->error.failed; i++) {
        Expr *first = large_owner(r, roots[i]);
        if (!first || shape_count(&first->shape) == 0)
            continue;
        VEC(Expr *) alike = {0}; // a value and its noise share most of their work
        PUSH(&r->arena, alike, first);
        for (int j = i + 1; j < count; j++) {
            Expr *owner = large_owner(r, roots[j]);
            if (owner && owner != first && shapes_equal(&owner->shape, &first->shape))
                PUSH(&r->arena, alike, owner);
        }
        Shape tile = choose_tile(r, alike.items, (int)alike.count);
        if (is_cut_by(r, first, &tile)) {
            compute_alike(r, alike.items, (int)alike.count, &tile);
        } else {
            tiles_compute(r, first->operands, first->operand_count);
            // It will be computed whole, so its other consumers need not come this way again.
            first->survey = r->rounds + 1;
            first->involves_large = false;
        }
    }
}

bool tiles_score(Record *r, Expr *const operands[3], Score *score)
{
    const Shape *shape = &operands[0]->shape, tile = choose_tile(r, operands, 3);
    Box box;
    for (int64_t index = 0; !r->error.failed && tile_at(shape, &tile, index, &box); index++) {
        Cut cut = cut_begin(r);
        Expr **parts = cut_all(&cut, operands, 3, &box);
        Score part;
        if (record_score_within(&cut.tile, parts[0], parts[1], parts[2], score->threshold, &part)) {
            View places = view_of_box(view_packed(NULL, DTYPE_F64, shape), &box);
            part.worst_failure = view_locate(&places, shape->rank, part.worst_failure);
            score_merge(score, &part);
        }
        cut_end(&cut);
    }
    return !r->error.failed;
}

double tiles_element(Record *r, Expr *x, int64_t index)
{
    Shape one = {x->shape.rank};
    for (int axis = 0; axis < one.rank; axis++)
        one.dims[axis] = 1;
    Box box;
    tile_at(&x->shape, &one, index, &box);
    Cut cut = cut_begin(r);
    Expr *part = cut_out(&cut, x, &box);
    double element = record_compute(&cut.tile, &part, 1) ? record_element(&cut.tile, part, 0) : NAN;
    cut_end(&cut);
    return element;
}
