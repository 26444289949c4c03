// Interleaving the ranks as they would run. Each goes on to its next collective, and waits there
// until every rank of that collective's group has come to one of the same group. So the joined
// graph goes through the model once, a layer at a time, as the whole graph does.
//
// Within a group, the nth collective of each rank meets the nth of the others, whatever they are.
// So ranks that have other counts or kinds of them are at fault. That is settled first, since the
// place where they part is better told from their lists than from where they come to hang.
#include "judge/ranks/joining.h"

#define WORLD "0" // PyTorch's name for the group of all ranks

typedef struct Group {
    const char *name;
    VEC(size_t) ranks;
    bool is_recorded; // and not only taken from which ranks name it
} Group;

// ONNX Runtime's collectives have no groups.
static const char *group_name(const Node *node)
{
    const Arg *name = node_given(node, "group_name");
    return !name ? WORLD : name->kind == ARG_STRING ? name->string.chars : NULL;
}

static Nodes collectives_of(Joiner *j, size_t rank, const char *group)
{
    Nodes found = {0};
    EACH (node, j->ranks.items[rank].graph.nodes)
        if (node_is_collective(*node) && same(group_name(*node), group))
            PUSH(&j->model->arena, found, *node);
    return found;
}

// Where no process group said who its members are, they are the ranks that name it. It has no ranks
// if what was recorded does not fit.
static Group find_group(Joiner *j, size_t rank, const char *name)
{
    Arena *arena = &j->model->arena;
    const cJSON *recorded = json_get(j->ranks.items[rank].groups, name), *member = NULL;
    Group group = {name, .is_recorded = recorded || same(name, WORLD)};
    bool *is_member = NEW_ARRAY(arena, bool, j->ranks.count);
    cJSON_ArrayForEach (member, recorded) {
        int64_t number = -1;
        if (!json_int(member, &number) || number < 0 || (size_t)number >= j->ranks.count ||
            is_member[number])
            return (Group){name};
        is_member[number] = true;
        PUSH(arena, group.ranks, (size_t)number);
    }
    for (size_t other = 0; !recorded && other < j->ranks.count; other++)
        if ((is_member[other] = same(name, WORLD) || collectives_of(j, other, name).count))
            PUSH(arena, group.ranks, other);
    return is_member[rank] ? group : (Group){name};
}

// A pass seldom gives its new nodes a module, so a collective is known by what it is given.
static const char *operand_label(Joiner *j, const Node *node)
{
    Value *operand = node_operand(node, 0);
    return operand ? name_without_rank(joiner_current(j, operand)->label) : "";
}

// `more` has at least as many as `fewer`. If it has more, the first that looks different is the
// one that has no counterpart.
static void compare_lists(Joiner *j, size_t rank, Nodes more, size_t other, Nodes fewer)
{
    Arena *arena = &j->model->arena;
    for (size_t i = 0; i < more.count && !j->obstacle.reason; i++) {
        const Node *own = more.items[i], *its = i < fewer.count ? fewer.items[i] : NULL;
        const char *kind = collective_name(own), *fault = NULL;
        if (more.count > fewer.count &&
            (!its || !same(operand_label(j, own), operand_label(j, its))))
            fault = arena_format(arena,
                                 "rank %zu has no %s to meet this one of rank %zu, with %zu "
                                 "against %zu collectives in their group",
                                 other, kind, rank, fewer.count, more.count);
        else if (!same(kind, collective_name(its)))
            fault = arena_format(arena, "this %s of rank %zu meets rank %zu's %s", kind, rank,
                                 other, collective_name(its));
        if (fault)
            j->obstacle = (Obstacle){fault, true, node_result(own)};
    }
}

static void check_group(Joiner *j, size_t rank, const Group *group, const Node *first)
{
    const Arg *size = node_given(first, "group_size");
    bool fits = !size || size->kind != ARG_INT || (size_t)size->integer == group->ranks.count;
    if (!group->ranks.count || (!group->is_recorded && (group->ranks.count == 1 || !fits))) {
        j->obstacle = (Obstacle){
            arena_format(&j->model->arena, "the dumps do not say which ranks are in the group '%s'",
                         group->name),
            false, node_result(first)};
        return;
    }
    j->infers_groups |= !group->is_recorded;
    Nodes own = collectives_of(j, rank, group->name);
    EACH (other, group->ranks) {
        Nodes its = collectives_of(j, *other, group->name);
        if (own.count >= its.count)
            compare_lists(j, rank, own, *other, its);
    }
}

// The rank's groups by name.
static Map find_groups(Joiner *j, size_t rank)
{
    Map groups = {0};
    EACH (node, j->ranks.items[rank].graph.nodes) {
        if (!node_is_collective(*node) || j->obstacle.reason)
            continue;
        const char *name = group_name(*node);
        if (!name) {
            j->obstacle = (Obstacle){"its group has no name", false, node_result(*node)};
        } else if (!map_get(&groups, name)) {
            Group *group = map_get_or_new(&j->model->arena, &groups, name, sizeof *group);
            *group = find_group(j, rank, name);
            check_group(j, rank, group, *node);
        }
    }
    return groups;
}

// Returns the collective that it waits at, or NULL at its end. After an obstacle, none waits.
static Node *advance(Joiner *j, size_t rank)
{
    RankProgram *program = &j->ranks.items[rank];
    for (; program->next < program->graph.nodes.count; program->next++) {
        Node *node = program->graph.nodes.items[program->next];
        EACH_USE (use, node)
            *use = joiner_current(j, *use);
        if (node_is_collective(node) && !j->obstacle.reason)
            return node;
        if (op_has_kind(node->op, "wait") && node_operand(node, 0))
            joiner_replace(j, node_result(node), node_operand(node, 0));
        else
            PUSH(&j->model->arena, j->model->graph->nodes, node);
    }
    return NULL;
}

// Whether all of the group had come.
static bool meet(Joiner *j, const Map *groups, const Group *group)
{
    Meeting meeting = {0};
    EACH (rank, group->ranks) {
        Node *node = advance(j, *rank);
        if (!node || !same(group_name(node), group->name))
            return false;
        const Group *its = map_get(&groups[*rank], group->name);
        if (its->ranks.count != group->ranks.count ||
            memcmp(its->ranks.items, group->ranks.items, its->ranks.count * sizeof *rank) != 0) {
            j->obstacle = (Obstacle){"the ranks do not agree on who is in its group", false,
                                     node_result(node)};
            return true;
        }
        PUSH(&j->model->arena, meeting.ranks, *rank);
        PUSH(&j->model->arena, meeting.nodes, node);
    }
    meeting_lower(j, &meeting);
    EACH (rank, group->ranks)
        j->ranks.items[*rank].next += !j->obstacle.reason;
    return true;
}

// It takes the place of what it is given, so that a finding there names the layer.
static void place_collectives(Joiner *j, const RankProgram *program, size_t rank)
{
    Arena *arena = &j->model->arena;
    EACH (each, program->graph.nodes) {
        Node *node = *each;
        Value *operand = node_is_collective(node) ? node_operand(node, 0) : NULL;
        const Node *source = operand ? joiner_current(j, operand)->producer : NULL;
        if (!source || !source->scope || !source->scope->path[0] ||
            (node->scope && node->scope->path[0]))
            continue;
        node->scope = source->scope;
        node->line = node->line ? node->line : source->line;
        const char *label =
            arena_format(arena, "%s.%s", source->scope->path, collective_name(node));
        EACH_RESULT (result, node)
            result->label = map_claim_name(arena, &j->labels, name_on_rank(arena, rank, label));
    }
}

void joiner_interleave(Joiner *j)
{
    Map *groups = NEW_ARRAY(&j->model->arena, Map, j->ranks.count);
    for (size_t rank = 0; rank < j->ranks.count; rank++) {
        place_collectives(j, &j->ranks.items[rank], rank);
        groups[rank] = find_groups(j, rank);
    }
    for (bool goes_on = true; goes_on;) {
        const Node *waiting = NULL;
        bool has_met = false;
        for (size_t rank = 0; rank < j->ranks.count && !has_met; rank++) {
            const Node *node = advance(j, rank);
            waiting = waiting ? waiting : node;
            has_met = node && meet(j, groups, map_get(&groups[rank], group_name(node)));
        }
        // That is no certain fault, as a collective does not block until it is waited for.
        if (waiting && !has_met)
            j->obstacle =
                (Obstacle){"the ranks take their groups in different orders, and may hang", false,
                           node_result(waiting)};
        goes_on = waiting;
    }
}
