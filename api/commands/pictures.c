// The pictures that go with the report of `compare`.
#include "api/invocation.h"
#include "ir/base/output_folder.h"
#include "report/picture/chart.h"

enum { LONGEST_FILE_STEM = 100, MAX_SHOWN = 3 };

// Its number keeps a name apart from all others, and from ".." and flags.
static const char *picture_name(Arena *arena, size_t number, const char *name, const char *kind)
{
    size_t length = strlen(name);
    char *stem = arena_string(arena, name + length - MIN(length, LONGEST_FILE_STEM));
    for (char *c = stem; *c; c++)
        if (!is_word_char(*c) && *c != '.' && *c != '-')
            *c = '_';
    return arena_format(arena, "%03zu_%s.%s.png", number, stem, kind);
}

static ChartSubject subject_of(Arena *arena, const Comparison *comparison, const TensorPair *pair)
{
    return (ChartSubject){comparison->steps.count > 1
                              ? arena_format(arena, "%s.step%lld", pair->name,
                                             (long long)comparison->steps.items[pair->step])
                              : pair->name,
                          pair->a, pair->b};
}

static void save_charts(const Chart *charts, int count, OutputFolder *folder, const char *name,
                        Error *error)
{
    const char *path = output_folder_place(folder, name, error);
    if (path)
        charts_save(charts, count, path, error);
}

static void save_pair(OutputFolder *folder, bool are_plots, const Comparison *comparison,
                      size_t number, Error *error)
{
    Arena arena = {0};
    ChartSubject subject = subject_of(&arena, comparison, &comparison->pairs.items[number]);
    Chart maps[ERROR_MEASURES], plots[ERROR_MEASURES];
    charts_of(&arena, &subject, &PNG_MEDIUM, maps, are_plots ? plots : NULL);
    if (are_plots)
        save_charts(plots, ERROR_MEASURES, folder,
                    picture_name(&arena, number, subject.name, "errors"), error);
    for (ErrorMeasure kind = 0; !are_plots && kind < ERROR_MEASURES; kind++)
        save_charts(
            &maps[kind], 1, folder,
            picture_name(&arena, number, subject.name, kind == ABSOLUTE_ERROR ? "abs" : "rel"),
            error);
    arena_free(&arena);
}

// Heatmaps and plots may share a folder, and each replace only their own kind.
static bool save_pictures(const char *path, bool are_plots, const Comparison *comparison,
                          Error *error)
{
    OutputFolder folder = {0};
    if (path && output_folder_open(&folder, path, are_plots ? "plots" : "heatmaps", error) &&
        output_folder_begin(&folder, FOLDER_WHOLE, error)) {
        for (size_t i = 0; i < comparison->pairs.count && !error->failed; i++)
            if (comparison->pairs.items[i].compared)
                save_pair(&folder, are_plots, comparison, i, error);
        output_folder_commit(&folder, error);
    }
    output_folder_close(&folder);
    return !error->failed;
}

static void put_pictures(Text *out, const Invocation *call, const Comparison *comparison,
                         const TensorPair *pair)
{
    const PictureFlags *flags = &call->picture;
    Arena arena = {0};
    ChartSubject subject = subject_of(&arena, comparison, pair);
    Chart maps[ERROR_MEASURES], plots[ERROR_MEASURES];
    charts_of(&arena, &subject, &TEXT_MEDIUM, maps, flags->show_plots ? plots : NULL);
    for (ErrorMeasure kind = 0; flags->show_heatmaps && kind < ERROR_MEASURES; kind++)
        put_chart(out, &maps[kind], wants_color(call));
    for (ErrorMeasure kind = 0; flags->show_plots && kind < ERROR_MEASURES; kind++)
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
    if (!save_pictures(flags->heatmap_folder, false, comparison, &call->error) ||
        !save_pictures(flags->plot_folder, true, comparison, &call->error))
        return false;
    if (flags->show_heatmaps || flags->show_plots)
        show_pictures(out, call, comparison);
    return true;
}
