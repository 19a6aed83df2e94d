#include "check/experiment.h"
#include "check/op_cases.h"
#include "check/rehearsal.h"
#include "check/stage.h"

#define MEASURE "reference"

static const double TOLERANCE = 1e-4;

typedef struct Seat {
    Host stage;
    Device device;
} Seat;

typedef struct Panel {
    Seat single, threaded, measure;
    Experiment experiment;
    Pool pool;
} Panel;

static void record_case(const void *context, const ThTensor *inputs, ThTensor *outputs) {
    const OpCase *op = context;
    outputs[0] = op->record(op->code, inputs[0], inputs[1]);
}

static ThStatus compare_case(Experiment experiment, const Seat *a, const Seat *b, double tolerance,
                             ThError *finding) {
    Results ours, expected = {0};
    experiment.device = &a->device;
    ThStatus status = experiment_run(&experiment, &ours, finding);
    experiment.device = &b->device;
    if (status == TH_OK)
        status = experiment_run(&experiment, &expected, finding);
    if (status == TH_OK && !results_agree(&ours, &expected, tolerance, finding))
        status = TH_FAILED;
    pool_free(&ours.pool);
    pool_free(&expected.pool);
    return th_within(((const OpCase *)experiment.context)->name, status, finding);
}

/* Without gradients first, which are made of other ops. */
static ThStatus compare_cases(Panel *panel, const Seat *other, double tolerance, ThError *finding) {
    for (uint32_t varied = 0; varied <= 3; varied += 3)
        for (const OpCase *op = op_cases; op->name; op++) {
            panel->experiment.context = op;
            panel->experiment.varied = varied;
            TH_TRY(compare_case(panel->experiment, &panel->single, other, tolerance, finding));
        }
    return TH_OK;
}

static ThStatus test_memory(void *subject, ThError *finding) {
    const Device *device = &((Panel *)subject)->single.device;
    for (int64_t bytes = 1; bytes <= 4096; bytes *= 4) {
        uint8_t sent[4096], received[4096] = {0};
        void *memory;
        for (int64_t i = 0; i < bytes; i++)
            sent[i] = (uint8_t)(i % 251 + 1);
        TH_TRY(device_allocate(device, bytes, &memory, finding));
        ThStatus status = device_upload(device, memory, TH_U8, sent, TH_U8, bytes, finding);
        if (status == TH_OK)
            status = device_download(device, received, TH_U8, memory, TH_U8, bytes, finding);
        device_release(device, memory);
        TH_TRY(status);
        if ((uintptr_t)memory % 64 != 0)
            return th_fail(finding, "`allocate` must align to 64 bytes; use posix_memalign");
        if (memcmp(sent, received, (size_t)bytes) != 0)
            return th_fail(finding, "`download` does not give what `upload` took; both take (to, "
                                    "from, bytes), and must be done when they return");
    }
    return rule_holds(finding, "it is aligned, and gives back what it took");
}

static ThStatus test_ops(void *subject, ThError *finding) {
    Panel *panel = subject;
    if (panel->single.device.backend == panel->measure.device.backend)
        return rule_skipped(finding, "it is the measure of the others");
    if (compare_cases(panel, &panel->measure, TOLERANCE, finding) != TH_OK)
        return th_fail(finding,
                       "%s; see the op in opcodes.h and scalar.h, mind the inputs' strides, and "
                       "let `accepts` decline what has no kernel",
                       finding->message);
    return rule_holds(finding, "each, with its gradient, is within %g of the " MEASURE " back end",
                      TOLERANCE);
}

static ThStatus test_threads(void *subject, ThError *finding) {
    Panel *panel = subject;
    if (compare_cases(panel, &panel->threaded, 0, finding) != TH_OK)
        return th_fail(finding,
                       "%s as with three threads; let the order of each sum depend on the shapes "
                       "alone",
                       finding->message);
    return rule_holds(finding, "one and three give the same bits");
}

static ThStatus open_seat(Seat *seat, const Check *check, int64_t threads, ThError *error) {
    TH_TRY(stage_open(&seat->stage, check, error));
    seat->stage.services.threads = th_max_int(threads, 1);
    if (!threads) {
        seat->stage.device = MEASURE;
        json_object_del(seat->stage.config.root, "backend");
    }
    return device_open(&seat->device, &seat->stage, error);
}

static void close_seat(Seat *seat) {
    device_close(&seat->device);
    host_close(&seat->stage);
}

static ThStatus open_panel(Panel *panel, const Check *check, ThError *error) {
    if (check->plugin->backend.probe && check->plugin->backend.probe(error) != TH_OK)
        return TH_BAD_INPUT;
    for (uint64_t input = 0; input < 2; input++) {
        ThType type = {TH_F32, OP_CASE_SHAPE};
        double *values = POOL_NEW(&panel->pool, double, th_shape_count(&type.shape));
        if (!values)
            return th_out_of_memory(error);
        for (int64_t i = 0; i < th_shape_count(&type.shape); i++)
            values[i] = (float)th_random_normal(th_random_fork(1, input), (uint64_t)i);
        panel->experiment.inputs[input] = (Numbers){type, values};
    }
    TH_TRY(open_seat(&panel->single, check, 1, error));
    TH_TRY(open_seat(&panel->threaded, check, 3, error));
    return open_seat(&panel->measure, check, 0, error);
}

ThStatus check_backend(Check *check, ThError *error) {
    static const Rule rules[] = {{"memory", test_memory, .is_basic = true},
                                 {"ops", test_ops, .is_basic = true},
                                 {"many threads", test_threads}};
    Panel panel = {.experiment.record = record_case};
    ThStatus status = open_panel(&panel, check, error);
    if (status == TH_OK)
        check_rules(check, rules, TH_COUNT(rules), &panel);
    close_seat(&panel.measure);
    close_seat(&panel.threaded);
    close_seat(&panel.single);
    pool_free(&panel.pool);
    if (status != TH_OK || check->failed)
        return status;
    return rehearse(
        check, (Rehearsal){8, .state_advice = "let no result depend on an earlier launch"}, error);
}
