// Parsing a pipeline such as "inline,set-shapes{batch=4}", and running it. All of it is parsed
// before any pass runs, so a misspelt pass or option changes nothing. The first pass that fails, or
// that leaves a graph which does not verify, ends the run.
#include "passes/pipeline.h"

#include "ir/verify.h"

#define X(pass) &(pass),
const Pass *const ALL_PASSES[] = {PASSES(X) NULL};
#undef X

const char DEFAULT_PIPELINE[] = "inline,infer-shapes,simplify,fold-constants,cse,dce,"
                                "fuse-conv-bn,fuse-norm,fuse-gelu,fuse-attention,fuse-linear,"
                                "simplify,cse,dce";

static size_t declared_option_count(const Pass *pass)
{
    size_t count = 0;
    while (count < MAX_PASS_OPTIONS && pass->options[count].key)
        count++;
    return count;
}

// The text up to the next of `stops`, without the spaces around it.
static const char *take_word(Arena *arena, const char **text, const char *stops)
{
    const char *start = *text + strspn(*text, " ");
    size_t length = strcspn(start, stops);
    *text = start + length;
    while (length && start[length - 1] == ' ')
        length--;
    return arena_substring(arena, start, length);
}

static bool starts_with_key(const char *text)
{
    return text[strcspn(text, "=,{}'\"")] == '=';
}

// The quote that closes the one at `quote`, by the shell's rules, or else the end of the text.
static const char *closing_quote(const char *quote)
{
    const char *at = quote + 1;
    for (; *at && *at != *quote; at++)
        at += *quote == '"' && at[0] == '\\' && at[1];
    return at;
}

// Up to the brace that closes the options or, if `others_may_follow`, a comma before another key.
// Neither counts inside quotes or inner braces. Quotes around the whole value are dropped.
static const char *take_value(Arena *arena, const char **text, bool others_may_follow)
{
    const char *start = *text + strspn(*text, " "), *end = start;
    for (int depth = 0; *end; end += *end ? 1 : 0) {
        if (!depth &&
            (*end == '}' || (*end == ',' && others_may_follow && starts_with_key(end + 1))))
            break;
        depth += (*end == '{') - (*end == '}');
        if (*end == '\\' && end[1])
            end++;
        else if (*end == '"' || *end == '\'')
            end = closing_quote(end);
    }
    *text = end;
    while (end > start && end[-1] == ' ')
        end--;
    bool quoted = (*start == '"' || *start == '\'') && closing_quote(start) == end - 1;
    return arena_substring(arena, start + quoted, (size_t)(end - start) - (quoted ? 2 : 0));
}

static PassOption *find_option(Arena *arena, Stage *stage, const char *key)
{
    EACH (option, stage->options)
        if (same(option->key, key))
            return option;
    if (!stage->pass->free_options || !key[0])
        return NULL;
    PUSH(arena, stage->options, ((PassOption){key, .text = ""}));
    return &stage->options.items[stage->options.count - 1];
}

static bool parse_option(Arena *arena, const char **text, Stage *stage, Error *error)
{
    const char *key = take_word(arena, text, "=,}"), *pass = stage->pass->name;
    *text += **text == '=';
    PassOption *option = find_option(arena, stage, key);
    if (!option)
        return FAIL(error, "the pass %s has no option '%s'; irlens list passes shows them", pass,
                    key);
    bool is_sole_text = option->text && declared_option_count(stage->pass) == 1;
    const char *value = take_value(arena, text, !is_sole_text);
    if (option->text) {
        option->text = value;
        return true;
    }
    return (parse_int(value, &option->value) && option->value >= 0) ||
           FAIL(error, "the option %s of %s must be a count, and is '%s'", key, pass, value);
}

static bool parse_stage(Arena *arena, const char **text, Stage *stage, Error *error)
{
    const char *name = take_word(arena, text, ",{");
    const Pass *const *pass = ALL_PASSES;
    while (*pass && !same((*pass)->name, name))
        pass++;
    if (!*pass)
        return FAIL(error, "there is no pass '%s'; irlens list passes shows them", name);
    *stage = (Stage){.pass = *pass};
    for (size_t i = 0; i < declared_option_count(*pass); i++)
        PUSH(arena, stage->options, (*pass)->options[i]);
    if (**text != '{')
        return true;
    do {
        ++*text;
        if (!parse_option(arena, text, stage, error))
            return false;
    } while (**text == ',');
    if (**text != '}')
        return FAIL(error, "the options of %s have no closing brace, or an open quote", name);
    ++*text;
    return !take_word(arena, text, ",")[0] ||
           FAIL(error, "a comma must follow the options of %s", name);
}

bool pipeline_parse(Arena *arena, const char *text, Pipeline *pipeline, Error *error)
{
    *pipeline = (Pipeline){0};
    for (text = text ? text : DEFAULT_PIPELINE; text; text = *text == ',' ? text + 1 : NULL) {
        Stage stage;
        if (!parse_stage(arena, &text, &stage, error))
            return FAIL_AT(error, "--passes");
        PUSH(arena, *pipeline, stage);
    }
    return true;
}

bool pipeline_run(const Pipeline *pipeline, Model *model, const Backend *backend,
                  PassObserver observer, const Warnings *warnings, Error *error)
{
    for (size_t i = 0; i < pipeline->count && !error->failed; i++) {
        const Stage *stage = &pipeline->items[i];
        PassRun run = {model, backend, warnings, stage->options.items, stage->options.count, error};
        size_t nodes_before = model_node_count(model);
        stage->pass->run(&run);
        if (error->failed)
            error_locate(error, "%s: the pass %s", model->path, stage->pass->name);
        else if (!model_verify(model, error))
            error_locate(error, "%s: the pass %s broke the graph", model->path, stage->pass->name);
        else if (observer.after_pass)
            observer.after_pass(observer.context, model,
                                &(PassReport){i + 1, stage->pass, nodes_before,
                                              model_node_count(model), run.changed.items,
                                              run.changed.count});
        arena_free(&run.scratch);
    }
    return !error->failed;
}

void pass_describe_options(Text *out, const Pass *pass)
{
    size_t count = declared_option_count(pass);
    for (size_t i = 0; i < count; i++) {
        const PassOption *option = &pass->options[i];
        text_format(out, "%c%s=", i ? ',' : '{', option->key);
        if (option->text)
            text_add(out, option->text);
        else
            text_add_int(out, option->value);
    }
    if (count)
        text_add_char(out, '}');
    if (pass->free_options)
        text_format(out, "{%s}", pass->free_options);
}

void pass_report_describe(Text *out, const PassReport *report, size_t most_names)
{
    if (!report->changed_count) {
        text_add(out, "no change");
        return;
    }
    text_format(out, "%s %zu", report->pass->verb, report->changed_count);
    for (size_t i = 0; i < MIN(most_names, report->changed_count); i++) {
        text_add(out, i ? ", " : ": ");
        text_add_printable(out, report->changed[i]);
    }
    text_add(out, most_names && report->changed_count > most_names ? ", ..." : "");
}
