// One program serves every target: --target=NAME chooses, and libFuzzer ignores that flag.
#include "ir/autodeploy/autodeploy.h"
#include "ir/base/zip.h"
#include "ir/onnx/onnx.h"
#include "ir/tensorio/format.h"
#include "ir/tensorio/golden_logits.h"
#include "ir/text/ir_text.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

// A target passes over what is in another's format, so that its time goes to its own.
typedef struct Target {
    const char *name;
    void (*run)(Bytes input);
} Target;

void expect(bool holds, const char *invariant, const char *detail)
{
    if (holds)
        return;
    fprintf(stderr, "BROKEN: %s\n%s\n", invariant, detail);
    abort();
}

void expect_same_text(const char *a, const char *b, const char *invariant)
{
    if (!same(a, b))
        fprintf(stderr, "%s\n---- became ----\n", a);
    expect(same(a, b), invariant, b);
}

static void tensors_in(const TensorFormat *format, Bytes input)
{
    if (format_of_content(input) == format)
        fuzz_tensors(input);
}

static void onnx(Bytes input)
{
    tensors_in(&TENSOR_PROTO_FORMAT, input);
    if (onnx_recognise(input))
        fuzz_model(input);
}

static void fx(Bytes input)
{
    if (bytes_start_with(input, "{") || bytes_start_with(input, ZIP_LOCAL))
        fuzz_model(input);
}

static void text(Bytes input)
{
    if (ir_recognise(input))
        fuzz_model(input);
}

static void autodeploy(Bytes input)
{
    if (autodeploy_recognise(input))
        fuzz_model(input);
}

static void pickle(Bytes input)
{
    tensors_in(&TORCH_FORMAT, input);
    if (bytes_start_with(input, "\x80"))
        fuzz_pickle(input);
}

static void npy(Bytes input)
{
    tensors_in(&NPY_FORMAT, input);
    tensors_in(&NPZ_FORMAT, input);
}

static void safetensors(Bytes input)
{
    tensors_in(&SAFETENSORS_FORMAT, input);
}

static void polygraphy(Bytes input)
{
    tensors_in(&POLYGRAPHY_FORMAT, input);
    if (golden_logits_recognise(input))
        fuzz_golden_logits(input);
}

static void max(Bytes input)
{
    tensors_in(&MAX_FORMAT, input);
}

static const Target TARGETS[] = {
    {"onnx", onnx},
    {"fx", fx},
    {"syntax", fuzz_syntax},
    {"text", text},
    {"autodeploy", autodeploy},
    {"pickle", pickle},
    {"npy", npy},
    {"safetensors", safetensors},
    {"polygraphy", polygraphy},
    {"max", max},
    {"folder", fuzz_folder},
    {"graph", fuzz_graph},
};

static const Target *chosen;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    for (int i = 1; i < *count; i++)
        for (const Target *target = TARGETS; target < TARGETS + COUNT_OF(TARGETS); target++)
            if (starts_with((*arguments)[i], "--target=") &&
                same(after_last((*arguments)[i], '='), target->name))
                chosen = target;
    if (!chosen) { // lists them
        for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
            puts(TARGETS[i].name);
        exit(*count > 1 ? 2 : 0);
    }
    scratch_create();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    chosen->run((Bytes){bytes, size});
    return 0;
}
