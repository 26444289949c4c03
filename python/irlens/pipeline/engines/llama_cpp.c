// Runs a GGUF in libllama, and writes what each node computes to standard output. libllama's
// structs change from one release to the next, so this is compiled against the user's own headers.
//
//     usage: llama_cpp MODEL.gguf SEQUENCES TOKENS_OF_EACH f16|f32 [GPU...]
//
// It writes its version once it is ready. A step is then read as a line with its count of tokens,
// and a line "token position sequence" for each. The answer is its tensors, of which the logits are
// last. Each is a line "name type sizes strides bytes", with tabs between those five, and then the
// bytes.
#include <llama.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_GPU = 5, MOST_GPUS = 64, LINE_SIZE = 64 };

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "%s\n", why);
    exit(2);
}

static void log_errors(enum ggml_log_level level, const char *text, void *context)
{
    (void)context;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static void send(const char *name, enum ggml_type type, const int64_t *sizes, const size_t *strides,
                 const void *bytes, size_t count)
{
    printf("%s\t%s\t", name, ggml_type_name(type));
    for (int axis = GGML_MAX_DIMS - 1; axis >= 0; axis--)
        printf("%lld%c", (long long)sizes[axis], axis ? ' ' : '\t');
    for (int axis = GGML_MAX_DIMS - 1; axis >= 0; axis--)
        printf("%zu%c", strides[axis], axis ? ' ' : '\t');
    printf("%zu\n", count);
    fwrite(bytes, 1, count, stdout);
}

// A view has no numbers of its own, and a write to the cache gives all of the cache.
static bool computes(const struct ggml_tensor *node)
{
    return node->op != GGML_OP_VIEW && node->op != GGML_OP_RESHAPE && node->op != GGML_OP_PERMUTE &&
           node->op != GGML_OP_TRANSPOSE && node->op != GGML_OP_SET_ROWS && ggml_nbytes(node) > 0;
}

static bool observe(struct ggml_tensor *node, bool is_asking, void *context)
{
    (void)context;
    if (is_asking)
        return computes(node);
    size_t count = ggml_nbytes(node);
    void *bytes = malloc(count);
    if (!bytes)
        fail("out of memory");
    ggml_backend_tensor_get(node, bytes, 0, count);
    send(node->name, node->type, node->ne, node->nb, bytes, count);
    free(bytes);
    return true;
}

static ggml_backend_dev_t gpu_numbered(long number)
{
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        enum ggml_backend_dev_type type = ggml_backend_dev_type(ggml_backend_dev_get(i));
        if (type != GGML_BACKEND_DEVICE_TYPE_CPU && type != GGML_BACKEND_DEVICE_TYPE_ACCEL &&
            number-- == 0)
            return ggml_backend_dev_get(i);
    }
    fail("it has no such GPU");
}

static int32_t number_at(char **text)
{
    return (int32_t)strtol(*text, text, 10);
}

// False at the end of the input.
static bool read_step(llama_batch *batch)
{
    char line[LINE_SIZE], *rest = fgets(line, sizeof line, stdin);
    batch->n_tokens = rest ? number_at(&rest) : 0;
    for (int i = 0; i < batch->n_tokens; i++) {
        rest = fgets(line, sizeof line, stdin);
        if (!rest)
            return false;
        batch->token[i] = number_at(&rest);
        batch->pos[i] = number_at(&rest);
        batch->seq_id[i][0] = number_at(&rest);
        batch->n_seq_id[i] = 1;
        batch->logits[i] = true;
    }
    return batch->n_tokens > 0;
}

int main(int count, char **words)
{
    if (count < FIRST_GPU || count - FIRST_GPU > MOST_GPUS)
        fail("usage: llama_cpp MODEL.gguf SEQUENCES TOKENS_OF_EACH f16|f32 [GPU...]");
    llama_log_set(log_errors, NULL);
    llama_backend_init();
    ggml_backend_dev_t gpus[MOST_GPUS + 1] = {0};
    for (int i = FIRST_GPU; i < count; i++)
        gpus[i - FIRST_GPU] = gpu_numbered(number_at(&words[i]));
    struct llama_model_params loading = llama_model_default_params();
    loading.devices = gpus;
    struct llama_model *model = llama_model_load_from_file(words[1], loading);
    if (!model)
        fail("the model cannot be loaded");

    // A step is computed in one piece, so that each tensor has a row for each of its tokens.
    struct llama_context_params settings = llama_context_default_params();
    settings.n_seq_max = (uint32_t)number_at(&words[2]);
    settings.n_ctx = settings.n_seq_max * (uint32_t)number_at(&words[3]);
    settings.n_batch = settings.n_ubatch = settings.n_ctx;
    settings.kv_unified = true;
    bool has_wide_cache = strcmp(words[4], "f32") == 0;
    settings.type_k = settings.type_v = has_wide_cache ? GGML_TYPE_F32 : GGML_TYPE_F16;
    if (has_wide_cache) // or else it would be cast to f16 as it is read
        settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    // Observing a node stops fusions across it, so a second context goes unobserved.
    struct llama_context *plain = llama_init_from_model(model, settings);
    settings.cb_eval = observe;
    struct llama_context *observed = llama_init_from_model(model, settings);
    if (!plain || !observed)
        fail("no context can be made");

    llama_batch batch = llama_batch_init((int32_t)settings.n_ctx, 0, 1);
    printf("ggml %s\n", ggml_version()); // libllama does not say its own
    fflush(stdout);
    while (read_step(&batch)) {
        if (llama_decode(observed, batch) || llama_decode(plain, batch))
            fail("a step cannot be decoded");
        int64_t words_known = llama_vocab_n_tokens(llama_model_get_vocab(model));
        size_t row = (size_t)words_known * sizeof(float), all = row * (size_t)batch.n_tokens;
        send("logits", GGML_TYPE_F32, (int64_t[]){words_known, batch.n_tokens, 1, 1},
             (size_t[]){sizeof(float), row, all, all}, llama_get_logits(plain), all);
        fflush(stdout);
    }
    llama_batch_free(batch);
    llama_free(observed);
    llama_free(plain);
    llama_model_free(model);
    return 0;
}
