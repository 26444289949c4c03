#include "ir/labels.h"
#include "ir/provenance.h"
#include "ir/text/ir_text.h"
#include "passes/pipeline.h"
#include "runtime/cpu/cpu.h"
#include "tests/unit/suites.h"

static const char TEXT[] =
    "irlens 1 onnx opset onnx 20 graph g {\n"
    "  input %x: f32[2]\n"
    "  weight %w: f32[2] = [1.0, 2.0]\n"
    "  %a: f32[2] = onnx.Add(%x, %w)\n"
    "  %b: f32[2] = onnx.If(%x, then_branch=graph t { %c = onnx.Neg(%a) output %c })\n"
    "  output %b\n"
    "}";

static Model *parsed(void)
{
    Model *model = model_new("test", DIALECT_ONNX);
    ck_assert(ir_parse(model, (Bytes){(const uint8_t *)TEXT, strlen(TEXT)}, (WeightFiles){0},
                       &(Error){0}));
    return model;
}

static Node *node_at(const PassRun *run, size_t index)
{
    return run->model->graph->nodes.items[index];
}

static void swap_nodes(PassRun *run)
{
    Node *first = node_at(run, 0);
    run->model->graph->nodes.items[0] = node_at(run, 1);
    run->model->graph->nodes.items[1] = first;
}

static void drop_weight(PassRun *run)
{
    run->model->graph->weights.count = 0;
}

static void leak_region_value(PassRun *run)
{
    run->model->graph->outputs.items[0] =
        node_arg(node_at(run, 1), "then_branch")->region->outputs.items[0];
}

static void repeat_node(PassRun *run)
{
    Node *first = node_at(run, 0);
    PUSH(&run->model->arena, run->model->graph->nodes, first);
}

static void mistype_weight(PassRun *run)
{
    run->model->graph->weights.items[0]->type.dtype = DTYPE_F16;
}

static void orphan_result(PassRun *run)
{
    node_result(node_at(run, 0))->producer = NULL;
}

static const Pass BROKEN[] = {
    {"bad", "%a is used where it is not defined", .run = swap_nodes},
    {"bad", "%w is used where it is not defined", .run = drop_weight},
    {"bad", "%c is used where it is not defined", .run = leak_region_value},
    {"bad", "%a is defined twice", .run = repeat_node},
    {"bad", "%w is declared f16[2], but holds f32[2]", .run = mistype_weight},
    {"bad", "%a does not point at what defines it", .run = orphan_result},
};

static void count_report(void *count, Model *model, const PassReport *report)
{
    (void)model;
    *(size_t *)count = report->number;
}

START_TEST(the_runner_names_the_pass_that_broke_the_graph)
{
    Model *model = parsed();
    Backend backend = cpu_backend(1);
    Stage stages[] = {{&DCE_PASS}, {&BROKEN[_i]}, {&DCE_PASS}};
    Error error = {0};
    size_t reported = 0;
    ck_assert(!pipeline_run(&(Pipeline){stages, 3, 3}, model, &backend,
                            (PassObserver){count_report, &reported}, NULL, &error));
    ck_assert_uint_eq(reported, 1);
    ck_assert_msg(starts_with(error.text, "test: the pass bad broke") &&
                      ends_with(error.text, BROKEN[_i].summary),
                  "%s", error.text);
    model_free(model);
}
END_TEST

START_TEST(the_source_line_is_the_innermost_outside_pytorch)
{
    Model *model = parsed();
    const char *trace =
        "File \"/a/top.py\", line 3, in f\n  g()\n  File \"C:\\b\\net.py\", line 66, in g\n"
        "  h()\n  File \"/lib/torch/nn/linear.py\", line 9, in h\n";
    ck_assert(same(source_line_from_trace(model, trace), "net.py:66"));
    ck_assert_ptr_null(source_line_from_trace(model, "File \"cut"));
    model_free(model);
}
END_TEST

void add_graph_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_runner_names_the_pass_that_broke_the_graph, 0, COUNT_OF(BROKEN));
    tcase_add_test(tests, the_source_line_is_the_innermost_outside_pytorch);
}
