#include "check/rehearsal.h"

#include "check/prints.h"
#include "check/stage.h"
#include "train/trainer.h"

/* One run. The first leaves its prints, and the others are held against them. */
typedef struct Take {
    const Check *check;
    Rehearsal rehearsal;
    Prints *expected; /* for each step */
    bool is_first;
    int64_t last_step;
    double first_loss, last_loss;
    ThError flaw; /* empty unless a step was not as it should be */
} Take;

static ThStatus take_prints(const Trainer *trainer, Prints *prints, ThError *error) {
    const Averages *averages = &trainer->averages;
    TH_TRY(prints_add_number(prints, "the loss", trainer->model.meters.loss, error));
    TH_TRY(prints_add_store(prints, "the model's", &trainer->model.store, error));
    TH_TRY(prints_add_store(prints, "the optimizer's", &trainer->optimizer.state, error));
    for (int64_t i = 0; i < averages->averagers.count; i++)
        TH_TRY(prints_add_store(prints, "the average of", &averages->stores[i], error));
    return TH_OK;
}

static ThStatus after_step(void *context, const Trainer *trainer, Sequel *sequel, ThError *error) {
    Take *take = context;
    long long step = trainer->progress.steps_done;
    Prints later = {0}, *prints = take->is_first ? &take->expected[step - 1] : &later;
    ThStatus status = take_prints(trainer, prints, error);
    const char *name = take->is_first ? prints_first_not_finite(prints)
                                      : prints_first_difference(&take->expected[step - 1], prints);
    if (name)
        th_set_error(&take->flaw, "%s %s after step %lld", name,
                     take->is_first ? "is not finite" : "differs", step);
    prints_free(&later);
    take->last_loss = trainer->model.meters.loss;
    take->first_loss = step == 1 ? take->last_loss : take->first_loss;
    *sequel = name || step == take->rehearsal.steps ? SEQUEL_STOP
              : step == take->last_step             ? SEQUEL_SAVE_AND_STOP
                                                    : SEQUEL_GO_ON;
    return status;
}

/* The run is longer than what is tried of it, so that a schedule is the config's own. */
static ThStatus configure(Host *stage, const Take *take, const char *folder, ThError *error) {
    json_t *train;
    TH_TRY(config_section(&stage->config, "train", &train, error));
    json_object_del(train, "epochs");
    json_object_del(train, "max_minutes");
    if (json_number_value(json_object_get(train, "steps")) < (double)take->rehearsal.steps)
        TH_TRY(config_override(&stage->config, "train.steps=100000", error));
    TH_TRY(config_set_text(&stage->config, "output",
                           path_format("%s/%s", take->check->scratch.text, folder).text, error));
    return host_read_settings(stage, error);
}

static ThStatus train_until(Take *take, const char *folder, int64_t last_step, ThError *error) {
    Host stage;
    take->last_step = last_step;
    take->flaw.message[0] = '\0';
    ThStatus status = stage_open(&stage, take->check, error);
    if (status == TH_OK)
        status = configure(&stage, take, folder, error);
    if (status == TH_OK)
        status = train(&stage, (RunRequest){.after_step = after_step, .context = take}, error);
    host_close(&stage);
    return status;
}

static ThStatus test_training(void *subject, ThError *finding) {
    Take *take = subject;
    long long steps = take->rehearsal.steps;
    take->is_first = true;
    TH_TRY(train_until(take, "first", steps, finding));
    take->is_first = false;
    if (take->flaw.message[0])
        return th_fail(finding,
                       "%s; guard each division, root and logarithm against 0, as with an epsilon",
                       take->flaw.message);
    if (take->rehearsal.must_learn && !(take->last_loss < take->first_loss))
        return th_fail(finding,
                       "the loss of one batch went from %.7g to %.7g in %lld steps; th_assign the "
                       "weight minus the step, and check the sign and the default rate",
                       take->first_loss, take->last_loss, steps);
    return rule_holds(finding, "all is finite in %lld steps, and the loss goes from %.5g to %.5g",
                      steps, take->first_loss, take->last_loss);
}

static ThStatus test_twice(void *subject, ThError *finding) {
    Take *take = subject;
    TH_TRY(train_until(take, "second", take->rehearsal.steps, finding));
    if (take->flaw.message[0])
        return th_fail(finding,
                       "%s; use no static variable, rand(), clock or memory that was never set",
                       take->flaw.message);
    return rule_holds(finding, "every bit is the same");
}

static ThStatus test_resume(void *subject, ThError *finding) {
    Take *take = subject;
    long long half = take->rehearsal.steps / 2;
    TH_TRY(train_until(take, "resumed", half, finding));
    if (!take->flaw.message[0])
        TH_TRY(train_until(take, "resumed", take->rehearsal.steps, finding));
    if (take->flaw.message[0])
        return th_fail(finding,
                       "in a run resumed at step %lld, %s; the instance's struct is not saved, so "
                       "%s",
                       half, take->flaw.message, take->rehearsal.state_advice);
    return rule_holds(finding, "a run resumed at step %lld goes on with the same bits", half);
}

ThStatus rehearse(Check *check, Rehearsal rehearsal, ThError *error) {
    static const Rule rules[] = {{"training", test_training, .is_basic = true},
                                 {"the same run twice", test_twice, .is_basic = true},
                                 {"save and load", test_resume}};
    Take take = {check, rehearsal, NEW(Prints, rehearsal.steps)};
    if (!take.expected)
        return th_out_of_memory(error);
    check_rules(check, rules, TH_COUNT(rules), &take);
    for (int64_t i = 0; i < rehearsal.steps; i++)
        prints_free(&take.expected[i]);
    memory_free(take.expected);
    return TH_OK;
}
