// The pictures that go with the report of `compare`.
#include "cli/cli.h"
#include "report/picture/chart.h"

enum { LONGEST_FILE_STEM = 100, MAX_SHOWN = 3 };

// Its number keeps a name apart from all others, and from ".." and flags.
static const char *picture_path(Arena *arena, const char *folder, size_t number, const char *name,
                                const char *kind)
{
    size_t length = strlen(name);
    char *stem = arena_string(arena, name + length - MIN(length, LONGEST_FILE_STEM));
    for (char *c = stem; *c; c++)
        if (!is_word_char(*c) && *c != '.' && *c != '-')
            *c = '_';
    return path_join(arena, folder, arena_format(arena, "%03zu_%s.%s.png", number, stem, kind));
}

static ChartSubject subject_of(Arena *arena, const Comparison *comparison, const TensorPair *pair)
{
    return (ChartSubject){comparison->steps.count > 1
                              ? arena_format(arena, "%s.step%lld", pair->name,
                                             (long long)comparison->steps.items[pair->step])
                              : pair->name,
                          pair->a, pair->b};
}

static bool save_pictures(Invocation *call, const Comparison *comparison, size_t number)
{
    const PictureFlags *flags = &call->picture;
    Arena arena = {0};
    ChartSubject subject = subject_of(&arena, comparison, &comparison->pairs.items[number]);
    Chart maps[ERROR_KINDS], plots[ERROR_KINDS];
    charts_of(&arena, &subject, &PNG_MEDIUM, maps, flags->plot_folder ? plots : NULL);
    for (ErrorKind kind = 0; flags->heatmap_folder && kind < ERROR_KINDS && !call->error.failed;
         kind++)
        charts_save(&maps[kind], 1,
                    picture_path(&arena, flags->heatmap_folder, number, subject.name,
                                 kind == ERROR_ABSOLUTE ? "abs" : "rel"),
                    &call->error);
    if (flags->plot_folder && !call->error.failed)
        charts_save(plots, ERROR_KINDS,
                    picture_path(&arena, flags->plot_folder, number, subject.name, "errors"),
                    &call->error);
    arena_free(&arena);
    return !call->error.failed;
}

static void put_pictures(Text *out, const Invocation *call, const Comparison *comparison,
                         const TensorPair *pair)
{
    const PictureFlags *flags = &call->picture;
    Arena arena = {0};
    ChartSubject subject = subject_of(&arena, comparison, pair);
    Chart maps[ERROR_KINDS], plots[ERROR_KINDS];
    charts_of(&arena, &subject, &TEXT_MEDIUM, maps, flags->show_plots ? plots : NULL);
    for (ErrorKind kind = 0; flags->show_heatmaps && kind < ERROR_KINDS; kind++)
        put_chart(out, &maps[kind], wants_color(call));
    for (ErrorKind kind = 0; flags->show_plots && kind < ERROR_KINDS; kind++)
        put_chart(out, &plots[kind], wants_color(call));
    arena_free(&arena);
}

static bool is_worth_showing(const Comparison *comparison, const TensorPair *pair)
{
    if (!pair->compared)
        return false;
    const Metrics *metrics = &pair->ruling->metrics;
    return comparison->counts[PAIR_FAILED] ? pair->outcome == PAIR_FAILED
                                           : metrics->differing || metrics->non_finite;
}

static void show_pictures(Text *out, const Invocation *call, const Comparison *comparison)
{
    size_t count = 0, limit = call->all ? SIZE_MAX : MAX_SHOWN;
    EACH (pair, comparison->pairs)
        if (is_worth_showing(comparison, pair) && count++ < limit)
            put_pictures(out, call, comparison, pair);
    if (count > limit)
        text_format(out, "\n--all draws %zu more.\n", count - limit);
    if (!count)
        text_add(out, "\nThere is no error to draw.\n");
}

bool draw_pictures(Invocation *call, const Comparison *comparison, Text *out)
{
    const PictureFlags *flags = &call->picture;
    const char *folders[] = {flags->heatmap_folder, flags->plot_folder};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i] && !folder_create(folders[i], &call->error))
            return false;
    for (size_t i = 0; (folders[0] || folders[1]) && i < comparison->pairs.count; i++)
        if (comparison->pairs.items[i].compared && !save_pictures(call, comparison, i))
            return false;
    if (flags->show_heatmaps || flags->show_plots)
        show_pictures(out, call, comparison);
    return true;
}
