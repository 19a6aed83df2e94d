#include "check/gradients.h"
#include "check/prints.h"
#include "check/rehearsal.h"
#include "check/slopes.h"
#include "check/stage.h"
#include "support/message.h"
#include "train/trainer.h"

static const int64_t MOST_PARAMETERS = 250000000;

typedef struct Subject {
    Host stage;
    Team team;
    Trainer trainer;
    bool has_loss;
    double operations; /* of a training pass */
    Prints first[2];   /* of a pass that does not train, and of one that does */
    Observer observer;
} Subject;

/* ---- Single passes ---- */

static Passes passes_of(const Subject *subject, bool training) {
    return (Passes){subject->trainer.batches,
                    1,
                    {.training = training},
                    .with_gradients = training && subject->has_loss};
}

static ThStatus keep_outputs(void *context, Graph *graph, ThError *error) {
    Store *store = context;
    for (int64_t i = 0; i < graph->outputs.count; i++) {
        ThNamedTensor output = graph->outputs.items[i];
        if (!graph_keep_first(store, output.name, output.tensor))
            return th_out_of_memory(error);
    }
    return store_allocate(store, error);
}

static ThStatus run_pass(Subject *subject, Passes passes, Prints *prints, ThError *error) {
    Model *model = &subject->trainer.model;
    Store outputs = store_new(&model->device);
    passes.inspect = passes.first.training ? NULL : keep_outputs;
    passes.context = &outputs;
    ThStatus status = model_run(model, &passes, error);
    if (status == TH_OK)
        status = prints_add_store(prints, "the output", &outputs, error);
    if (status == TH_OK)
        status = meters_read(&model->meters, error);
    executor_free(&model->executor); /* its plans write to the outputs */
    store_free(&outputs);
    TH_TRY(status);
    TH_TRY(prints_add_number(prints, "the loss", model->meters.loss, error));
    for (int64_t i = 0; i < model->meters.list.count; i++) {
        const Meter *meter = &model->meters.list.items[i];
        if (meter_is_named(meter) && meter->count > 0)
            TH_TRY(prints_add_number(prints, path_format("the figure \"%s\"", meter->name).text,
                                     meter->value, error));
    }
    return passes.with_gradients ? prints_add_gradients(prints, &model->gradients, error) : TH_OK;
}

static ThStatus explain_not_finite(Subject *subject, bool training, const char *name,
                                   ThError *finding) {
    Passes passes = passes_of(subject, training);
    ThError where = {""};
    passes.finding = &where;
    TH_TRY(model_run(&subject->trainer.model, &passes, finding));
    return th_fail(finding,
                   "%s is not finite in %s%s%s; guard each division, root and logarithm against 0, "
                   "as with an epsilon",
                   name, training ? "training" : "validation", where.message[0] ? ": " : "",
                   where.message);
}

static ThStatus test_finite(void *context, ThError *finding) {
    Subject *subject = context;
    for (int training = subject->has_loss; training >= 0; training--) {
        Prints *prints = &subject->first[training];
        TH_TRY(run_pass(subject, passes_of(subject, training), prints, finding));
        if (prints_first_not_finite(prints))
            return explain_not_finite(subject, training, prints_first_not_finite(prints), finding);
    }
    return rule_holds(finding, "in %s",
                      subject->has_loss ? "the loss, the figures and the gradients"
                                        : "the outputs");
}

static ThStatus test_twice(void *context, ThError *finding) {
    Subject *subject = context;
    for (int training = subject->has_loss; training >= 0; training--) {
        Prints again = {0};
        ThStatus status = run_pass(subject, passes_of(subject, training), &again, finding);
        const char *name = prints_first_difference(&subject->first[training], &again);
        if (status == TH_OK && name)
            status = th_fail(finding,
                             "%s differs when a %s pass is repeated; `forward` and its kernels may "
                             "change nothing, so draw with th_uniform or th_normal, and keep state "
                             "in a th_buffer",
                             name, training ? "training" : "validation");
        prints_free(&again);
        TH_TRY(status);
    }
    return rule_holds(finding, "every bit is the same");
}

/* ---- Derivatives ---- */

static ThStatus unsettle_parameters(Model *model, ThError *error) {
    for (int64_t i = 0; i < model->store.variables.count; i++) {
        const Variable *variable = model->store.variables.items[i];
        if (!variable->gradient)
            continue;
        Pool pool = {0};
        Numbers x;
        ThStatus status = numbers_read(&x, &model->device, variable, &pool, error);
        if (status == TH_OK) {
            slopes_unsettle(x.values, variable_count(variable), variable->dtype, (uint64_t)i);
            status = variable_write(&model->device, variable, TH_F64, x.values, error);
        }
        pool_free(&pool);
        TH_TRY(status);
    }
    return TH_OK;
}

static ThStatus test_ops(void *context, ThError *finding) {
    Subject *subject = context;
    TH_TRY(unsettle_parameters(&subject->trainer.model, finding));
    for (int training = subject->has_loss; training >= 0; training--)
        TH_TRY(observer_note(&subject->observer, passes_of(subject, training), finding));
    return test_own_ops(&subject->observer, finding);
}

static ThStatus test_loss_gradients(void *context, ThError *finding) {
    Subject *subject = context;
    if (!subject->has_loss)
        return rule_skipped(finding, "it has no loss, so it is not trained either");
    return test_gradients(&subject->observer, subject->trainer.batches, subject->operations,
                          finding);
}

/* ---- From start to end ---- */

/* In float32 and without adapters, which the rehearsal has. */
static ThStatus open_subject(Subject *subject, const Check *check, ThError *error) {
    Model *model = &subject->trainer.model;
    TH_TRY(stage_open(&subject->stage, check, error));
    TH_TRY(config_set_text(&subject->stage.config, "train.precision", "fp32", error));
    json_object_del(subject->stage.config.root, "lora");
    if (!stage_has_data(check) && !check->plugin->model.inputs)
        return th_refuse(error, "there is no dataset, and no `inputs` to make up a batch from");
    TH_TRY(trainer_open_model(&subject->trainer, &subject->stage, &subject->team, true, error));
    observer_begin(&subject->observer, model);
    if (model_parameter_count(model, false) > MOST_PARAMETERS)
        return th_refuse(error, "it has %s parameters, and must be made smaller than %s for this",
                         format_count(model_parameter_count(model, false)).text,
                         format_count(MOST_PARAMETERS).text);
    subject->has_loss = model_has_loss(model);
    if (subject->has_loss) {
        PassCost cost;
        TH_TRY(model_declare_gradients(model, error));
        TH_TRY(model_plan_pass(model, subject->trainer.batches,
                               (ThPass){.training = true, .declaring = true}, &cost, error));
        subject->operations = cost.operations;
    }
    return settings_initialise(&subject->trainer.settings, model, error);
}

ThStatus check_model(Check *check, ThError *error) {
    static const Rule rules[] = {{"finite values", test_finite, .is_basic = true},
                                 {"the same result twice", test_twice, .is_basic = true},
                                 {"its own ops", test_ops, .is_basic = true},
                                 {"gradients", test_loss_gradients}};
    Subject subject = {.team = TEAM_OF_ONE};
    ThStatus status = open_subject(&subject, check, error);
    if (status == TH_OK && !stage_has_data(check))
        printf("The config names no dataset: the batch is made up from the model's `inputs`.\n");
    if (status == TH_OK)
        check_rules(check, rules, TH_COUNT(rules), &subject);
    prints_free(&subject.first[0]);
    prints_free(&subject.first[1]);
    observer_free(&subject.observer);
    trainer_close(&subject.trainer);
    host_close(&subject.stage);
    if (status != TH_OK || !subject.has_loss || check->failed)
        return status;
    return rehearse(check,
                    (Rehearsal){4, .state_advice =
                                       "keep state in a th_buffer or th_training_buffer, and "
                                       "count steps with th_pass"},
                    error);
}
