// Matching by module path. A module's output is the value of its shape that leaves its scope, and
// that value is the claim's home. No element is read here.
//
// The graph is surveyed for the values that leave each module. The capture's paths then vote on
// where its root lies in the graph, and each module's outputs pair in order with its exits. Where
// their numbers differ, no home is given: a wrong home would be a false finding.
#include "judge/bind/matcher.h"

enum {
    MOST_STRIPPED = 2,  // a wrapper or two, such as "module." and "model."
    DEEPEST_PREFIX = 4, // deeper modules are single layers, and each costs a vote
    MOST_VOTERS = 64    // enough for a majority, however many keys there are
};

typedef struct Exit {
    const Value *value;
    bool is_doubtful; // it only goes to nodes that have no scope, and may be inside after all
    bool is_unread;
    bool is_passed_on; // the module only moves it, as a cast that does nothing does
} Exit;

typedef struct Module {
    VEC(Exit) exits; // in execution order
    Values values;   // likewise: all that it and the modules inside it make
    VEC(Claim *) outputs;
} Module;

typedef struct Modules {
    Arena *arena;
    Map by_path;

    size_t unscoped; // nodes, each of which may be a module that was fused
} Modules;

// Without the marks of later calls: "@1" in a .pt2 and in our keys, and "(2)" in MAX's.
static const char *plain_path(Arena *arena, const char *path, size_t length)
{
    char *plain = NEW_ARRAY(arena, char, length + 1), *end = plain;
    for (size_t i = 0; i < length; i++) {
        size_t digits = path[i] == '@' || path[i] == '(' ? strspn(path + i + 1, DECIMAL_DIGITS) : 0;
        if (digits)
            i += digits + (path[i + digits + 1] == ')');
        else
            *end++ = path[i];
    }
    return plain;
}

// "path:output", "path:input.mask", "path-output_1", or a module's path alone.
void claim_parse(Matcher *m, Claim *claim)
{
    const char *name = ranked_key(key_meant(claim->key)).name;
    const char *mark = NULL;

    for (const char *c = name; *c && !mark; c++)
        if ((*c == ':' || *c == '-') &&
            (starts_with(c + 1, "output") || starts_with(c + 1, "input")))
            mark = c;
    const char *rest = mark ? mark + strlen(mark[1] == 'i' ? ":input" : ":output") : "";
    if (*rest && *rest != '.' && *rest != '_')
        return;
    claim->path = plain_path(&m->scratch, name, mark ? (size_t)(mark - name) : strlen(name));
    claim->is_input = mark && mark[1] == 'i';
    claim->part = rest + (*rest != '\0');
}

size_t shared_length(const char *a, const char *b)
{
    size_t shared = 0;
    for (size_t i = 0;; i++) {
        if ((!a[i] || a[i] == '.') && (!b[i] || b[i] == '.'))
            shared = i;
        if (!a[i] || a[i] != b[i])
            return shared;
    }
}

static Module *module_at(Modules *modules, const char *path, size_t length)
{
    return map_get_or_new(modules->arena, &modules->by_path,
                          arena_substring(modules->arena, path, length), sizeof(Module));
}

// How far out a value is used.
typedef struct Extent {
    const char *path;  // of its node; NULL if that has no scope
    const char *maker; // likewise, of the last node that did more than move it
    size_t within;     // every user with a scope is in this much of the path
    bool is_read, is_read_unscoped, is_output;
} Extent;

// `user` is the path of the node that reads it, or NULL.
static void note_use(Extent *extent, const char *user)
{
    extent->is_read = true;
    extent->is_read_unscoped |= !user;
    if (extent->path && user)
        extent->within = MIN(extent->within, shared_length(extent->path, user));
}

static void add_exits(Modules *modules, Value *value, const Extent *extent)
{
    const char *path = extent->path ? extent->path : "";
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] && path[length] != '.')
            continue;
        Module *module = module_at(modules, path, length);
        PUSH(modules->arena, module->values, value);
        bool leaves = extent->is_output || length > extent->within;
        if (leaves || extent->is_read_unscoped || !extent->is_read)
            PUSH(modules->arena, module->exits,
                 ((Exit){value, !leaves && extent->is_read_unscoped, !leaves && !extent->is_read,
                         !extent->maker || shared_length(path, extent->maker) < length}));
    }
}

static Modules survey(Matcher *m)
{
    const Graph *graph = m->model->graph;
    Modules modules = {&m->scratch};
    Extent *extents = NEW_ARRAY(&m->scratch, Extent, m->model->value_count);
    Module *root = module_at(&modules, "", 0);
    EACH (each, graph->nodes) {
        const Node *node = *each;
        if (node_result(node) && whole_of_part(node_result(node)))
            continue;
        const char *path = node->scope ? node->scope->path : NULL;
        path = path ? plain_path(&m->scratch, path, strlen(path)) : NULL;
        const Value *moved = moved_by(node);
        modules.unscoped += !path;
        if (node_result(node))
            EACH_OPERAND (operand, node)
                note_use(&extents[operand->id], path);
        EACH_RESULT (result, node)
            extents[result->id] =
                (Extent){path, moved && !moved->data ? extents[moved->id].maker : path, SIZE_MAX};
    }
    EACH (output, graph->outputs)
        extents[(*output)->id].is_output = true;
    Values returned = model_returned(m->model);
    EACH (output, returned)
        if ((*output)->producer)
            PUSH(&m->scratch, root->exits, ((Exit){*output}));
    EACH (node, graph->nodes)
        EACH_RESULT (result, *node)
            add_exits(&modules, result, &extents[result->id]);
    return modules;
}

// The capture's root may be a module of the graph's, or have a name of its own.
typedef struct RootMapping {
    int stripped;
    const char *prefix;
} RootMapping;

static const char *rooted(Arena *arena, const char *path, RootMapping mapping)
{
    for (int i = 0; i < mapping.stripped; i++)
        path = strchr(path, '.') ? strchr(path, '.') + 1 : "";
    return arena_format(arena, "%s%s%s", mapping.prefix, *mapping.prefix && *path ? "." : "", path);
}

static size_t votes_for(const Matcher *m, const Modules *modules, RootMapping mapping,
                        size_t *voters)
{
    Arena scratch = {0};
    size_t votes = 0;
    *voters = 0;
    for (size_t i = 0; i < m->claims.count; i += 1 + m->claims.count / MOST_VOTERS) {
        const char *path = m->claims.items[i].path;
        if (!path || !*rooted(&scratch, path, (RootMapping){mapping.stripped, ""}))
            continue;
        ++*voters;
        votes += map_get(&modules->by_path, rooted(&scratch, path, mapping)) != NULL;
    }
    arena_free(&scratch);
    return votes;
}

static size_t depth_of(const char *path)
{
    size_t depth = *path != '\0';
    for (; *path; path++)
        depth += *path == '.';
    return depth;
}

// Where the paths fit two places equally, as one block's fit every layer, they are not used.
static bool find_root_mapping(const Matcher *m, const Modules *modules, RootMapping *best)
{
    size_t most = 0, voters = 0;
    bool is_tied = false;
    *best = (RootMapping){0, ""};
    for (int stripped = 0; stripped <= MOST_STRIPPED; stripped++)
        EACH (module, modules->by_path) {
            RootMapping mapping = {stripped, module->key};
            size_t votes = depth_of(mapping.prefix) > DEEPEST_PREFIX
                               ? 0
                               : votes_for(m, modules, mapping, &voters);
            if (4 * (votes + MIN(votes, modules->unscoped)) < voters)
                continue;
            is_tied =
                votes == most ? is_tied || stripped == best->stripped : is_tied && votes < most;
            *best = votes > most ? mapping : *best;
            most = MAX(most, votes);
        }
    return most > 0 && !is_tied;
}

typedef enum Strictness {
    MADE_THERE,
    SAME_SHAPE,
    SAME_BUT_FOR_BATCH,
    EVEN_IF_UNREAD,
    STRICTNESS_COUNT
} Strictness;

static bool could_be(const Matcher *m, const Claim *claim, const Exit *exit, Strictness strictness)
{
    const View *view = &claim->key->data->view;
    const Shape *shape = &m->shapes[exit->value->id];
    DType dtype = exit->value->type.dtype;
    if ((exit->is_passed_on && strictness == MADE_THERE) ||
        (exit->is_unread && strictness < EVEN_IF_UNREAD) ||
        (dtype && dtype_is_float(dtype) != dtype_is_float(view->dtype)))
        return false;
    return strictness <= SAME_SHAPE ? !shapes_conflict(&view->shape, shape)
                                    : fits_but_for_batch(&view->shape, shape);
}

// A call that feeds the next leaves no mark on the graph. Each then ends as the last one does.
static const Value *end_of_call(const Matcher *m, const Module *module, const Value *last,
                                size_t call, size_t calls)
{
    Arena scratch = {0};
    VEC(const Value *) ends = {0};
    EACH (value, module->values)
        if (same((*value)->producer->op, last->producer->op) &&
            shapes_equal(&m->shapes[(*value)->id], &m->shapes[last->id]))
            PUSH(&scratch, ends, *value);
    const Value *end = ends.count && ends.count % calls == 0
                           ? ends.items[(call + 1) * (ends.count / calls) - 1]
                           : NULL;
    arena_free(&scratch);
    return end;
}

// The outputs of one shape, of all of a module's calls, pair in order with as many exits.
static const Value *home_of(const Matcher *m, const Module *module, const Claim *claim)
{
    size_t place = 0, alike = 0, calls = 0;
    EACH (other, module->outputs) {
        place = *other == claim ? alike : place;
        bool is_alike =
            shapes_equal(&(*other)->key->data->view.shape, &claim->key->data->view.shape) &&
            (*other)->sketch.is_float == claim->sketch.is_float;
        alike += is_alike;
        calls += is_alike && same((*other)->part, claim->part);
    }
    for (Strictness strictness = 0; strictness < STRICTNESS_COUNT; strictness++) {
        size_t count = 0;
        const Exit *home = NULL, *last = NULL;
        EACH (exit, module->exits)
            if (could_be(m, claim, exit, strictness)) {
                home = count++ == place ? exit : home;
                last = exit;
            }
        if (last && count < alike && calls == alike && !last->is_doubtful)
            return end_of_call(m, module, last->value, place, calls);
        if (count)
            return count == alike && home && (claim->is_leaf || !home->is_doubtful) ? home->value
                                                                                    : NULL;
    }
    return NULL;
}

static void mark_leaves(Matcher *m)
{
    Map parents = {0};
    EACH (claim, m->claims)
        for (const char *c = claim->path; c && *c; c++)
            if (*c == '.' || c == claim->path)
                map_put(&m->scratch, &parents,
                        arena_substring(&m->scratch, claim->path, (size_t)(c - claim->path)),
                        claim);
    EACH (claim, m->claims)
        claim->is_leaf = claim->path && !map_get(&parents, claim->path);
}

void find_homes(Matcher *m)
{
    Modules modules = survey(m);
    RootMapping mapping;
    m->knows_modules = find_root_mapping(m, &modules, &mapping);
    mark_leaves(m);
    EACH (claim, m->claims) {
        // Without the others' support, only the root's own outputs can be placed.
        if (!claim->path || (!m->knows_modules && claim->path[0]))
            continue;
        const char *path = m->knows_modules ? rooted(m->arena, claim->path, mapping) : "";
        Module *module = map_get(&modules.by_path, path);
        claim->key->module = path;
        claim->has_nodes = module != NULL;
        claim->inside = module ? module->values : (Values){0};
        if (module && !claim->is_input && !claim->key->way)
            PUSH(&m->scratch, module->outputs, claim);
    }
    EACH (entry, modules.by_path) {
        const Module *module = entry->value;
        EACH (claim, module->outputs)
            (*claim)->home = home_of(m, module, *claim);
    }
}
