/* What the graph promises to a model: errors, branches, hooks, own ops, plans and memory. */
#include <trainhost/nn.h>

#include "support/workbench.h"

static Workbench bench;
static Graph graph;

static int open_bench(void **state) {
    ThError error;
    return workbench_open(&bench, "cpu", 1, NULL, &error);
}

static int close_bench(void **state) {
    graph_free(&graph);
    workbench_close(&bench);
    return 0;
}

static ThScope begin(void) {
    graph_free(&graph);
    graph_begin(&graph, (GraphSetup){&bench.device, &bench.store,
                                     .pass = {.training = true, .declaring = true}});
    return graph_root(&graph);
}

static Variable *variable(const char *name, ThShape shape, double value) {
    Variable *made = store_find(&bench.store, name);
    if (made)
        return made;
    made = store_declare(&bench.store, name, TH_F32, shape);
    made->init = TH_CONSTANT(value);
    EXPECT_OK(store_allocate(&bench.store, &error));
    EXPECT_OK(variable_initialise(&bench.device, made, 0, &error));
    return made;
}

/* A trained scalar, with a fresh gradient. */
static ThTensor parameter(ThScope s, const char *name, double value) {
    Variable *made = variable(name, TH_SCALAR_SHAPE, value);
    made->role = TH_PARAMETER;
    made->gradient = variable(path_format("grad.%s", name).text, TH_SCALAR_SHAPE, NAN);
    made->gradient->is_written = made->is_used = false;
    return th_param(s, name, TH_SCALAR_SHAPE, TH_ZEROS);
}

static double value_in(const char *name, int64_t index) {
    double values[16];
    EXPECT_OK(variable_read(&bench.device, store_find(&bench.store, name), TH_F64, values, &error));
    return values[index];
}

static double run_loss(ThTensor loss) {
    graph_seed(loss, th_like(loss, 1));
    graph_mark_used(&graph);
    graph_write(variable("loss", TH_SCALAR_SHAPE, 0), loss);
    EXPECT_OK(executor_run(&bench.executor, &graph, &error));
    return value_in("loss", 0);
}

static void assert_mistake(const char *expected) {
    ThError error;
    assert_int_equal(executor_run(&bench.executor, &graph, &error), TH_BAD_INPUT);
    assert_contains(error.message, expected);
}

static void the_first_mistake_is_kept_and_names_its_module(void **state) {
    ThScope s = th_scope(th_block(begin(), "blocks", 3), "attn");
    ThTensor x = th_zeros(s, TH_F32, TH_SHAPE(8, 197, 384));
    x = th_affine(x, th_param(s, "weight", TH_SHAPE(1152, 256), TH_ZEROS), TH_NONE);
    th_mean_all(th_self_attention(s, th_take(x, 7, th_arange(s, 3)), 0, th_mask_causal(s, 4, 2)));
    assert_mistake("blocks.3.attn: linear: input [8,197,384] does not fit weight [1152,256]");
}

static void misuse_is_a_mistake_and_no_crash(void **state) {
    ThScope s = begin();
    th_value(th_exp(th_scalar(s, 1)), 0);
    assert_mistake("not known while recording");
    s = begin();
    th_unsqueeze(th_zeros(s, TH_F32, TH_SHAPE(1, 1, 1, 1, 1, 1, 1, 1)), 0);
    assert_mistake("at most 8 axes");
    s = begin();
    th_zeros(s, TH_F32, TH_SHAPE(INT64_MAX / 2, 4));
    assert_mistake("impossible");
    s = begin();
    th_when(th_flag(s, true));
    ThTensor inner = th_exp(th_scalar(s, 1));
    th_add(th_otherwise(inner, th_scalar(s, 0)), inner);
    assert_mistake("made under th_when is used outside");
    s = begin();
    graph.setup.pass.declaring = false;
    th_param(s, "late", TH_SHAPE(1), TH_ZEROS);
    assert_mistake("\"late\" was not declared");
}

static void tied_uses_add_up_and_stop_gradient_stops(void **state) {
    ThScope s = begin();
    ThTensor w = parameter(s, "w", 3), again = th_param(s, "w", TH_SCALAR_SHAPE, TH_ZEROS);
    ThTensor held = th_stop_gradient(parameter(s, "held", 5));
    assert_near(run_loss(th_mul(th_mul(w, again), held)), 45, 0);
    assert_near(value_in("grad.w", 0), 30, 0);
    assert_false(store_find(&bench.store, "held")->is_used);
}

/* The inner branch would fail on its index if it ran. */
static void branches_share_a_plan_and_are_skipped(void **state) {
    for (int flags = 0; flags < 4; flags++) {
        bool outer = flags & 1, inner = flags & 2, both = outer && inner;
        ThScope s = begin();
        ThTensor w = parameter(s, "w", 3), extra = th_exp(parameter(s, "extra", 0));
        th_when(th_flag(s, outer));
        ThTensor square = th_square(w);
        th_when(th_flag(s, inner));
        ThTensor picked =
            th_take(th_unsqueeze(extra, 0), 0, th_scalar_as(s, TH_I64, both ? 0 : 99));
        ThTensor y = th_otherwise(th_mul(th_scale(square, 2), picked), square);
        assert_near(run_loss(th_add(th_otherwise(y, w), w)), 3 + (both ? 18 : outer ? 9 : 3), 0);
        assert_near(value_in("grad.w", 0), 1 + (both ? 12 : outer ? 6 : 1), 0);
        assert_near(value_in("grad.extra", 0), both ? 18 : 0, 0);
        assert_int_equal(store_find(&bench.store, "extra")->is_used, both);
    }
    assert_int_equal(bench.executor.plans_made, 1);
}

/* Both sides must outlive the tensors that are made before the choice is read. */
static void a_branch_s_result_is_not_copied(void **state) {
    for (int flag = 0; flag < 2; flag++) {
        ThScope s = begin();
        ThTensor fallback = th_square(th_scalar(s, 3));
        th_when(th_flag(s, flag));
        ThTensor chosen = th_otherwise(th_neg(fallback), fallback);
        ThTensor later = th_mul(th_square(th_scalar(s, 2)), th_square(th_scalar(s, 5)));
        graph_write(variable("product", TH_SCALAR_SHAPE, 0), th_mul(chosen, later));
        EXPECT_OK(executor_run(&bench.executor, &graph, &error));
        assert_near(value_in("product", 0), flag ? -900 : 900, 0);
        assert_int_equal(bench.executor.plans[0]->steps.count, 6);
    }
}

/* x, amount, flag */
static void add_penalty(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    th_when(node->inputs[2]);
    ThTensor penalty = th_mul(node->inputs[1], th_loss_scale(node->scope));
    of_inputs[0] = th_otherwise(th_add(of_outputs[0], penalty), of_outputs[0]);
}

static void a_hook_sees_each_pass_s_own_values(void **state) {
    static const ThOp penalise = TH_GRADIENT_HOOK("penalise", add_penalty);
    for (int pass = 1; pass <= 3; pass++) {
        ThScope s = begin();
        ThTensor w = parameter(s, "w", 3), amount = th_scalar(s, pass);
        assert_near(
            run_loss(th_square(th_custom(&penalise, TH_TENSORS(w, amount, th_flag(s, pass != 2))))),
            9, 0);
        assert_near(value_in("grad.w", 0), pass == 2 ? 6 : 6 + pass, 0);
    }
    assert_int_equal(bench.executor.plans_made, 1);
}

static ThStatus same_type(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = (ThType){th_dtype(node->inputs[0]), th_shape(node->inputs[0])};
    return TH_OK;
}

static ThStatus cube_kernel(const ThCall *call, ThError *error) {
    const float *x = call->inputs[0].data;
    for (int64_t i = 0; i < th_shape_count(&call->outputs[0].shape); i++)
        ((float *)call->outputs[0].data)[i] = x[i] * x[i] * x[i];
    return TH_OK;
}

static ThKernel cube_kernel_for(const char *device) {
    return strcmp(device, "cpu") ? NULL : cube_kernel;
}

static void cube_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[0] = th_mul(of_outputs[0], th_scale(th_square(node->inputs[0]), 3));
}

static void cube_definition(const ThNode *node, ThTensor *outputs) {
    outputs[0] = th_mul(th_square(node->inputs[0]), node->inputs[0]);
}

static void own_ops_run_as_kernels_or_as_definitions(void **state) {
    static const ThOp cubes[] = {
        {sizeof(ThOp), "cube", same_type, NULL, cube_gradient, cube_kernel_for},
        {sizeof(ThOp), "cube", NULL, cube_definition, NULL, NULL},
        {sizeof(ThOp), "cube", NULL, cube_definition, cube_gradient, NULL},
        {sizeof(ThOp), "cube", same_type, cube_definition, NULL, cube_kernel_for},
        {sizeof(ThOp), "cube", same_type, NULL, cube_gradient, NULL},
    };
    for (int64_t i = 0; i < TH_COUNT(cubes) - 1; i++) {
        ThTensor strided = th_broadcast(parameter(begin(), "w", 2), TH_SHAPE(5));
        assert_near(run_loss(th_sum_all(th_custom(&cubes[i], &strided, 1))), 40, 0);
        assert_near(value_in("grad.w", 0), 60, 0);
    }
    ThTensor w = parameter(begin(), "w", 2);
    th_custom(&cubes[TH_COUNT(cubes) - 1], &w, 1);
    assert_mistake("cube: it has no definition, and no kernel for the device \"cpu\"");
}

static ThStatus nothing_and_a_number(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = (ThType){TH_F32, TH_SHAPE(0)};
    outputs[1] = (ThType){TH_F32, TH_SCALAR_SHAPE};
    return TH_OK;
}

static ThStatus seven_kernel(const ThCall *call, ThError *error) {
    *(float *)call->outputs[1].data = 7;
    return TH_OK;
}

static ThKernel seven_kernel_for(const char *device) {
    return seven_kernel;
}

static void a_kernel_runs_though_its_first_output_is_empty(void **state) {
    static const ThOp op = {sizeof op, "seven", nothing_and_a_number, .kernel = seven_kernel_for};
    ThTensor w = parameter(begin(), "w", 2), outputs[TH_MAX_OUTPUTS];
    th_record_custom(&op, TH_TENSORS(th_stop_gradient(w)), (ThAttributes){0}, outputs);
    assert_near(run_loss(th_mul(w, outputs[1])), 14, 0);
}

static void dead_work_is_dropped_and_memory_reused(void **state) {
    enum { COUNT = 1 << 16 };
    ThScope s = begin();
    ThTensor x = th_uniform(s, "x", TH_SHAPE(COUNT));
    for (int i = 0; i < 50; i++) {
        th_exp(x);
        x = th_tanh(th_reshape(x, i % 2 ? TH_SHAPE(-1) : TH_SHAPE(4, -1)));
    }
    graph_write(variable("big", TH_SHAPE(COUNT), 0), x);
    const Plan *plan;
    EXPECT_OK(executor_plan(&bench.executor, &graph, &plan, &error));
    assert_int_equal(plan->steps.count, 51);
    assert_in_range(plan->arena_bytes, 4 * COUNT, 4 * COUNT + 1024);
}

static void reads_see_the_values_from_before_the_run(void **state) {
    Variable *a = variable("a", TH_SHAPE(2, 2), 0), *b = variable("b", TH_SHAPE(2, 2), 7),
             *c = variable("c", TH_SHAPE(2, 2), 0);
    EXPECT_OK(variable_write(&bench.device, a, TH_F32, (float[]){1, 2, 3, 4}, &error));
    ThScope s = begin();
    graph_write(a, th_add(th_transpose(graph_read(s, a), 0, 1), graph_read(s, b)));
    graph_write(b, graph_read(s, a));
    graph_write(c, th_mul(graph_read(s, a), graph_read(s, b)));
    EXPECT_OK(executor_run(&bench.executor, &graph, &error));
    assert_near(value_in("a", 1), 10, 0);
    assert_near(value_in("a", 2), 9, 0);
    assert_near(value_in("b", 1), 2, 0);
    assert_near(value_in("c", 1), 14, 0);
}

static void plans_are_found_again_and_replaced(void **state) {
    const int64_t lengths[] = {1, 2, 1, 2, 3};
    for (int64_t i = 0; i < TH_COUNT(lengths) + 2L * MOST_PLANS; i++) {
        int64_t length = i < TH_COUNT(lengths) ? lengths[i] : i * 100;
        ThTensor values = th_broadcast(th_scalar(begin(), (double)i), TH_SHAPE(length));
        assert_near(run_loss(th_sum_all(th_neg(values))), (double)(-i * length), 0);
        if (i == TH_COUNT(lengths) - 1)
            assert_int_equal(bench.executor.plans_made, 3);
    }
}

static void a_draw_depends_on_its_name_and_is_known_on_the_host(void **state) {
    ThScope s = begin();
    ThTensor first = th_normal(th_scope(s, "a"), "noise", TH_SHAPE(8));
    double known = th_value(first, 5);
    assert_true(known != th_value(th_normal(th_scope(s, "b"), "noise", TH_SHAPE(8)), 5));
    assert_true(known == th_value(th_normal(s, "a.noise", TH_SHAPE(8)), 5));
    assert_near(run_loss(th_at(first, 0, 5)), known, 1e-5);
}

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, open_bench, close_bench)

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(the_first_mistake_is_kept_and_names_its_module),
        BENCH_TEST(misuse_is_a_mistake_and_no_crash),
        BENCH_TEST(tied_uses_add_up_and_stop_gradient_stops),
        BENCH_TEST(branches_share_a_plan_and_are_skipped),
        BENCH_TEST(a_branch_s_result_is_not_copied),
        BENCH_TEST(a_hook_sees_each_pass_s_own_values),
        BENCH_TEST(own_ops_run_as_kernels_or_as_definitions),
        BENCH_TEST(a_kernel_runs_though_its_first_output_is_empty),
        BENCH_TEST(dead_work_is_dropped_and_memory_reused),
        BENCH_TEST(reads_see_the_values_from_before_the_run),
        BENCH_TEST(plans_are_found_again_and_replaced),
        BENCH_TEST(a_draw_depends_on_its_name_and_is_known_on_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
