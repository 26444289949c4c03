// Writing and parsing the marks of shard_marks.h, and following their chain. Each mark names the
// shards and steps that must lie beside it. One that is gone is an omission, and a shard of another
// capture is an error.
#include "ir/tensorio/shard_marks.h"

#include "ir/base/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { ENDING_LETTERS = 4 };

static const char ENDINGS[] = "open more step done fail";
// The size of the header takes 8 bytes.
static const char BEFORE_ENDING[] = "12345678{\"__metadata__\":{\"" SHARD_MARK_KEY "\":\"";

static const char *letters_of(Ending ending)
{
    return ENDINGS + (size_t)ending * (ENDING_LETTERS + 1);
}

const char *shard_name(Arena *arena, size_t number)
{
    return arena_format(arena, "%03zu.safetensors", number);
}

const char *shard_mark_text(Arena *arena, const ShardMark *mark)
{
    return arena_format(arena, "%.*s %s %zu %zu", ENDING_LETTERS, letters_of(mark->ending),
                        mark->identity, mark->step, mark->number);
}

bool shard_mark_parse(const char *text, ShardMark *mark)
{
    char ending[ENDING_LETTERS + 1] = "", *rest = NULL;
    int length = 0;
    if (sscanf(text, "%4s %16s%n", ending, mark->identity, &length) != 2 ||
        word_index(ENDINGS, ending) < 0)
        return false;
    mark->ending = (Ending)word_index(ENDINGS, ending);
    mark->step = strtoull(text + length, &rest, 10);
    mark->number = strtoull(rest, &rest, 10);
    return true;
}

bool shard_set_ending(const char *path, Ending ending, Error *error)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0 || pwrite(descriptor, letters_of(ending), ENDING_LETTERS,
                                 (off_t)strlen(BEFORE_ENDING)) != ENDING_LETTERS)
        error_set(error, "%s: cannot write: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return !error->failed;
}

typedef struct Chain {
    Arena arena;
    TensorSteps *steps;
    Map missing; // the names that have been noted
} Chain;

// What the user calls a step's folder, or the capture's own if it is no series.
static const char *folder_of(Chain *chain, size_t step, bool is_in_series)
{
    const char *path = chain->steps->path;
    return is_in_series ? path_join(&chain->arena, path, arena_format(&chain->arena, "%zu", step))
                        : path;
}

// A shard's loss is its step's, and a step's is the whole series'.
static void require(Chain *chain, TensorSet *step, const char *path)
{
    if (!path_exists(path) && !map_put(&chain->arena, &chain->missing, path, path))
        omit(step ? &step->arena : &chain->steps->arena,
             step ? &step->omissions : &chain->steps->omissions, path,
             step ? "the capture wrote this shard, and it is gone"
                  : "the capture wrote this step, and it is gone");
}

static void note_ending(Chain *chain, const ShardMark *mark)
{
    const char *reason = NULL;
    if (mark->ending == ENDING_FAIL)
        reason = "an error stopped it before its end";
    else if (mark->ending == ENDING_OPEN && !is_held_by_its_writer(mark->file))
        reason = "it was killed before its end, or is still being written";
    if (reason)
        omit(&mark->set->arena, &mark->set->omissions, chain->steps->path,
             output_folder_with_earlier(&chain->arena, chain->steps->path, CAPTURE_KIND, reason));
}

// A shard that was renamed, or is given by itself, is the user's own choice of a part.
static bool is_in_its_place(Chain *chain, const ShardMark *mark)
{
    return path_is_folder(chain->steps->path) &&
           same(after_last(mark->file, '/'), shard_name(&chain->arena, mark->number));
}

static bool should_be_one_capture(const ShardMark *before, const ShardMark *mark)
{
    return before->set == mark->set ||
           (before->ending == ENDING_STEP && mark->step == before->step + 1);
}

bool shard_marks_follow(const ShardMarks *marks, TensorSteps *steps, bool wants_every_step,
                        Error *error)
{
    Chain chain = {.steps = steps};
    Arena *arena = &chain.arena;
    const ShardMark *before = NULL;
    EACH (mark, *marks) {
        note_ending(&chain, mark);
        const char *folder = path_folder(&chain.arena, mark->file);
        bool is_in_series = !paths_are_one_file(folder, steps->path);
        const char *shown = folder_of(&chain, mark->step, is_in_series);
        if (!is_in_its_place(&chain, mark) || !paths_are_one_file(folder, shown))
            continue;
        if (before && should_be_one_capture(before, mark) &&
            !same(before->identity, mark->identity))
            error_set(error, "%s: it is of another capture than %s", mark->file, before->file);
        if (mark->number)
            require(&chain, mark->set,
                    path_join(arena, shown, shard_name(arena, mark->number - 1)));
        if (mark->ending == ENDING_MORE)
            require(&chain, mark->set,
                    path_join(arena, shown, shard_name(arena, mark->number + 1)));
        if (is_in_series && wants_every_step && mark->step)
            require(&chain, NULL, folder_of(&chain, mark->step - 1, true));
        if (is_in_series && wants_every_step && mark->ending == ENDING_STEP)
            require(&chain, NULL, folder_of(&chain, mark->step + 1, true));
        before = mark;
    }
    arena_free(&chain.arena);
    return !error->failed;
}
