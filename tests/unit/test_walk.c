#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "tests/unit/suites.h"

static Model *parsed(const char *text)
{
    Model *model = model_new("test", DIALECT_ONNX);
    ck_assert(ir_parse(model, (Bytes){(const uint8_t *)text, strlen(text)}, (WeightFiles){0},
                       &(Error){0}));
    return model;
}

START_TEST(the_loops_go_through_lists_and_regions_in_order)
{
    Model *model = parsed("irlens 1 onnx opset onnx 20 graph g { input %x: f32[2]\n"
                          "weight %w: f32[2] = [1.0, 2.0]\n"
                          "%a, _, %b = my.Op([%w, [%x]], body=graph t {\n"
                          "  %c = onnx.Neg(%w) output %c })\n"
                          "output %b }");
    const Node *node = model->graph->nodes.items[0];
    Text seen = {0};
    EACH_OPERAND (operand, node)
        text_add(&seen, operand->label);
    text_add_char(&seen, ' ');
    EACH_VALUE (value, model->graph)
        text_add(&seen, value->label);
    text_add_char(&seen, ' ');
    EACH_GRAPH (graph, model)
        text_add(&seen, graph->name);
    ck_assert_str_eq(seen.chars, "wxwc xwab gt");
    text_free(&seen);
    model_free(model);
}
END_TEST

static size_t place_of_operand(const Node *node, const char *label)
{
    size_t place = 0;
    EACH_OPERAND (operand, node) {
        if (same(operand->label, label))
            return place;
        place++;
    }
    return SIZE_MAX;
}

// The leak sanitizer sees whether the list is freed.
START_TEST(a_long_loop_may_be_left_early)
{
    Text text = {0};
    text_add(&text, "irlens 1 onnx opset onnx 20 graph g { input %x: f32[2] input %y: f32[2]\n"
                    "%s = onnx.Sum(");
    for (int i = 0; i < 100; i++)
        text_add(&text, "%x, ");
    text_add(&text, "%y, %x) output %s }");
    Model *model = parsed(text.chars);
    ck_assert_uint_eq(place_of_operand(model->graph->nodes.items[0], "y"), 100);
    model_free(model);
    text_free(&text);
}
END_TEST

void add_walk_tests(TCase *tests)
{
    tcase_add_test(tests, the_loops_go_through_lists_and_regions_in_order);
    tcase_add_test(tests, a_long_loop_may_be_left_early);
}
