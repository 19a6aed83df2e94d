#include "check/check.h"
#include "support/files.h"
#include "support/walk.h"

enum { STEPS = 6, KILLED_AT = 5, SAVED_AT = 3 };

/* ---- A made-up run ---- */

static const uint8_t one_pixel_png[] =
    "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\0\0\0\0\x3a\x7e\x9b\x55"
    "\0\0\0\nIDAT\x78\x9c\x63\x60\0\0\0\2\0\1\x48\xaf\xa4\x71\0\0\0\0IEND\xae\x42\x60\x82";

/* With what a real one seldom has: values that are absent or not finite, awkward text, and an
 * attachment of a later host. */
static ThStatus log_step(const Instance *logger, int64_t step, ThError *error) {
    const ThHistogram histogram = {-1, 1, 3, 0.5, 2.25, 2, (const double[]){1, 2}};
    const ThAttachment *const attachments[] = {
        &(ThAttachment){sizeof(ThAttachment), TH_TEXT, "notes", "\"a\",\tb\n%s \xc3\xa9 \\"},
        &(ThAttachment){sizeof(ThAttachment), TH_HISTOGRAM, "weights/w", "",
                        .histogram = &histogram},
        &(ThAttachment){sizeof(ThAttachment), TH_IMAGE, "samples/0", "a dot", "media/dot.png",
                        one_pixel_png, sizeof one_pixel_png - 1, 1, 1},
        &(ThAttachment){sizeof(ThAttachment), INT32_MAX, "of a later kind", ""}};
    double at = (double)step;
    const ThScalar scalars[] = {{"loss", step == 2 ? NAN : 1 / at, true},
                                {"lr", 1e-3, true},
                                {"grad_norm", step == 2 ? INFINITY : 0.5, true},
                                {"skipped", step == 2, true},
                                {"epoch", ceil(at / SAVED_AT), true},
                                {"min_lr", 1e-3, true},
                                {"weight_decay", 0, true},
                                {"elapsed", at, true},
                                {"samples_per_second", 8, true},
                                {"data_wait", 0, true},
                                {"top \"5\", %", -at, true},
                                {"val_loss", 2 / at, step % SAVED_AT == 0}};
    ThRecord record = {sizeof record,
                       step,
                       1.7e9 + at,
                       1 << 20,
                       scalars,
                       TH_COUNT(scalars),
                       TH_COUNT(scalars) - 2,
                       step % SAVED_AT == 0 ? scalars : NULL,
                       attachments,
                       step % 2 == 0 ? TH_COUNT(attachments) : 0};
    return th_within(path_format("`log` of step %lld", (long long)step).text,
                     logger->plugin->logger.log(logger->self, &record, error), error);
}

static bool never_wait(const ThRunInfo *run, double seconds) {
    (void)run;
    return seconds == 0;
}

static void ignore_delay(const ThRunInfo *run, const char *cause) {
    (void)run;
    (void)cause;
}

/* A run that ends before its last step is killed: it is not closed. */
static ThStatus feed(const Instance *logger, const ThRunInfo *run, int64_t until, ThError *error) {
    const ThLogger *table = &logger->plugin->logger;
    int64_t last_step = run->valid_steps;
    if (table->open)
        TH_TRY(th_within("`open`", table->open(logger->self, run, &last_step, error), error));
    if (last_step < 0 || last_step > (run->valid_steps ? KILLED_AT : 0))
        return th_fail(error,
                       "`open` claims step %lld, which it never got; set *last_step to the "
                       "last that it has",
                       (long long)last_step);
    while (last_step < until)
        TH_TRY(log_step(logger, ++last_step, error));
    if (table->flush)
        TH_TRY(th_within("`flush`", table->flush(logger->self, error), error));
    return table->close && until == STEPS
               ? th_within("`close`", table->close(logger->self, TH_RUN_FINISHED, error), error)
               : TH_OK;
}

static Path folder_of(const Check *check, const char *name) {
    return path_format("%s/%s", check->scratch.text, name);
}

/* Every run is in the folder "run", in case its path is logged. */
static ThStatus log_run(const Check *check, int64_t valid_steps, int64_t until, ThError *error) {
    Path folder = folder_of(check, "run");
    ThRunInfo run = {sizeof run,
                     .id = "check000",
                     .name = "run",
                     .config = "{\"seed\": 0}",
                     .settings = &(ThSetting){"seed", "0", true},
                     .setting_count = 1,
                     .began_at = 1.7e9,
                     .steps_done = valid_steps,
                     .valid_steps = valid_steps,
                     .total_steps = STEPS,
                     .pause = never_wait,
                     .explain_delay = ignore_delay,
                     .is_trial = true};
    TH_TRY(folder_make(folder.text, error));
    Instance logger;
    check->host->services.output = folder.text;
    ThStatus status = check_start(check, &logger, error);
    if (status == TH_OK && until)
        status = feed(&logger, &run, until, error);
    instance_stop(&logger);
    check->host->services.output = NULL;
    return status;
}

static ThStatus log_whole_run(const Check *check, const char *name, ThError *error) {
    TH_TRY(log_run(check, 0, STEPS, error));
    return file_rename(folder_of(check, "run").text, folder_of(check, name).text, error);
}

/* ---- The rules ---- */

static ThStatus refuse_file(void *context, const char *path, ThError *finding) {
    (void)context;
    return th_fail(finding, "it writes %s, though the run may yet be refused; leave that to `open`",
                   path_file_name(path));
}

static ThStatus test_start(void *subject, ThError *finding) {
    const Check *check = subject;
    TH_TRY(log_run(check, 0, 0, finding));
    TH_TRY(folder_walk(folder_of(check, "run").text, refuse_file, NULL, finding));
    return rule_holds(finding, "it writes no file");
}

static ThStatus test_records(void *subject, ThError *finding) {
    if (log_whole_run(subject, "first", finding) != TH_OK)
        return th_fail(finding,
                       "%s; a value may be absent or not finite, and an attachment of an unknown "
                       "kind must be passed over",
                       finding->message);
    return rule_holds(finding, "it takes absent values, NaN, awkward text and every attachment");
}

typedef struct Comparison {
    const Check *check;
    int64_t count;
} Comparison;

/* NULL unless it is a file of text. */
static char *text_of(const Check *check, const char *folder, const char *name) {
    char *text = NULL;
    int64_t length;
    Path path = path_format("%s%s", folder_of(check, folder).text, name);
    if (file_read_text(path.text, 1 << 30, &text, &length, &(ThError){""}) != TH_OK)
        return NULL;
    if ((int64_t)strlen(text) == length)
        return text;
    memory_free(text);
    return NULL;
}

/* Only text that two unbroken runs give alike can be held against a resumed one's. */
static ThStatus compare_file(void *context, const char *path, ThError *finding) {
    Comparison *comparison = context;
    const Check *check = comparison->check;
    const char *name = path + strlen(folder_of(check, "first").text);
    char *first = text_of(check, "first", name), *second = text_of(check, "second", name);
    char *resumed = text_of(check, "run", name);
    bool is_steady = first && second && !strcmp(first, second);
    bool differs = is_steady && (!resumed || strcmp(first, resumed) != 0);
    comparison->count += is_steady;
    memory_free(first);
    memory_free(second);
    memory_free(resumed);
    return differs ? th_fail(finding,
                             "%s differs in a run that was killed at step %d and resumed at step "
                             "%d; in `open`, drop what follows run->valid_steps, or start anew "
                             "and set *last_step to 0",
                             name + 1, KILLED_AT, SAVED_AT)
                   : TH_OK;
}

static ThStatus test_resume(void *subject, ThError *finding) {
    Comparison comparison = {subject};
    TH_TRY(log_whole_run(subject, "second", finding));
    TH_TRY(log_run(subject, 0, KILLED_AT, finding));
    TH_TRY(log_run(subject, SAVED_AT, STEPS, finding));
    TH_TRY(folder_walk(folder_of(subject, "first").text, compare_file, &comparison, finding));
    return rule_holds(finding, "it goes on after a kill%s",
                      comparison.count ? ", and its text is that of an unbroken run"
                                       : "; it has no text file to compare");
}

ThStatus check_logger(Check *check, ThError *error) {
    static const Rule rules[] = {{"start", test_start, .is_basic = true},
                                 {"records", test_records, .is_basic = true},
                                 {"save and load", test_resume}};
    TH_TRY(log_run(check, 0, 0, error));
    check_rules(check, rules, TH_COUNT(rules), check);
    return TH_OK;
}
