// Stands in for libFuzzer: `fuzz --target=NAME FILE...` gives the target each file once.
#include "tests/fuzz/fuzz.h"

int main(int count, char **arguments)
{
    LLVMFuzzerInitialize(&count, &arguments);
    for (int i = 1; i < count; i++) {
        if (arguments[i][0] == '-')
            continue;
        FILE *file = fopen(arguments[i], "rb");
        expect(file != NULL, "an input can be opened", arguments[i]);
        Text input = {0};
        text_add(&input, "");
        for (int c; (c = getc(file)) != EOF;)
            text_add_char(&input, (char)c);
        fclose(file);
        fprintf(stderr, "Running: %s\n", arguments[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)input.chars, input.length);
        text_free(&input);
    }
    return 0;
}
