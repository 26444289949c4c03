// Loads and saves a series of steps, by way of the table of formats.
#include "ir/tensorio/dump_layout.h"
#include "ir/tensorio/test_data.h"
#include "ir/walk.h"

#include <inttypes.h>

static bool keep_one_step(TensorSteps *steps, int64_t step, Error *error)
{
    EACH (set, steps->sets)
        if (step == FIRST_STEP || (*set)->step == step) {
            steps->sets.items[0] = *set;
            steps->sets.count = 1;
            return true;
        }
    return FAIL(
        error, "%s: it has no step %" PRId64 "; its first is %" PRId64 ", and its last is %" PRId64,
        steps->path, step, steps->sets.items[0]->step,
        steps->sets.items[steps->sets.count - 1]->step);
}

bool reader_read_all(TensorReader *r)
{
    const char *path = r->steps->path;
    if (!(path_is_folder(path) ? reader_read_folder : reader_read_lone_file)(r, path))
        return false;
    reader_finish_step(r);
    return shard_marks_follow(&r->marks, r->steps, !r->hints->has_step, r->error);
}

TensorReader reader_of_rank(const TensorReader *r, const char *path)
{
    TensorSteps *steps = NEW(r->arena, TensorSteps);
    arena_own(r->arena, &steps->arena);
    steps->path = path;
    return (TensorReader){steps,
                          &steps->arena,
                          r->hints,
                          r->error,
                          r->values,
                          .is_alone = true,
                          .is_of_one_rank = true};
}

bool tensor_steps_load(TensorSteps *steps, const char *path, const TensorHints *hints, Error *error)
{
    steps->path = arena_string(&steps->arena, path);
    TensorReader r = {steps, &steps->arena, hints, error, .is_alone = true};
    if (hints->graph)
        EACH_VALUE (value, hints->graph)
            map_put(r.arena, &r.values, value->name, value);
    if (!reader_read_all(&r))
        return false;
    return !hints->has_step || !steps->is_series || keep_one_step(steps, hints->step, error);
}

bool tensor_steps_settle(TensorSteps *steps, const Graph *graph, const Warnings *warnings,
                         Error *error)
{
    if (steps->omissions.count)
        warn(warnings, "%s: %s%s", steps->omissions.items[0].name, steps->omissions.items[0].reason,
             steps->omissions.count > 1 ? ". More was left out besides" : "");
    EACH (set, steps->sets)
        if (graph && !test_data_name_by_place(*set, graph, error))
            return false;
    return true;
}

void tensor_steps_free(TensorSteps *steps)
{
    arena_free(&steps->arena);
    *steps = (TensorSteps){0};
}

TensorSet *tensor_steps_add(TensorSteps *steps)
{
    TensorSet *set = NEW(&steps->arena, TensorSet);
    arena_own(&steps->arena, &set->arena);
    set->path = steps->path;
    set->step = steps->sets.count ? steps->sets.items[steps->sets.count - 1]->step + 1 : 0;
    PUSH(&steps->arena, steps->sets, set);
    return set;
}

void tensor_steps_list_omissions(const TensorSteps *steps, Arena *arena, Omissions *omissions)
{
    omit_all(arena, omissions, &steps->omissions);
    EACH (set, steps->sets)
        EACH (omission, (*set)->omissions)
            omit(arena, omissions, omission->name,
                 steps->sets.count > 1 ? arena_format(arena, "%s (step %" PRId64 " of %s)",
                                                      omission->reason, (*set)->step, steps->path)
                                       : omission->reason);
}

bool tensor_steps_read(const TensorSteps *steps, const char *path)
{
    EACH (file, steps->files)
        if (paths_are_one_file(*file, path))
            return true;
    return false;
}

bool tensor_steps_save(const TensorSteps *steps, const char *path, Error *error)
{
    // Every format wants UTF-8, and mending the names could make two of them one.
    EACH (set, steps->sets)
        EACH (tensor, (*set)->tensors)
            if (!is_utf8(tensor->name))
                return FAIL(error, "%s: it cannot hold a name that is not UTF-8: '%s'", path,
                            tensor->name);
    if (steps->sets.count > tensor_file_capacity(path))
        return FAIL(error, "%s: its name is that of no format that can hold them", path);
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    format_of_name(path)->write(steps, &file, error);
    return output_commit(&file, error);
}

bool tensor_set_adopt(TensorSet *set, TensorSteps *steps, Error *error)
{
    if (steps->sets.count > 1)
        return FAIL(error, "%s: it has %zu steps; choose one with --step", steps->path,
                    steps->sets.count);
    *set = *steps->sets.items[0];
    set->arena = (Arena){0};
    omit_all(&set->arena, &set->omissions, &steps->omissions);
    arena_own(&set->arena, arena_copy(&set->arena, &steps->arena, sizeof steps->arena));
    *steps = (TensorSteps){0};
    return true;
}

bool tensor_set_load(TensorSet *set, const char *path, Error *error)
{
    TensorSteps steps = {0};
    bool loaded = tensor_steps_load(&steps, path, &(TensorHints){0}, error) &&
                  tensor_set_adopt(set, &steps, error);
    tensor_steps_free(&steps);
    return loaded;
}

bool tensor_set_save(const TensorSet *set, const char *path, Error *error)
{
    return tensor_steps_save(&(TensorSteps){.sets = {&(TensorSet *){(TensorSet *)set}, 1}}, path,
                             error);
}
