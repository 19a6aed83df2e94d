/* Progress on standard error: a bar on a terminal, plain lines elsewhere. */
#include <sys/ioctl.h>
#include <trainhost/logger.h>
#include <unistd.h>

static const double BAR_SECONDS = 0.1, LINE_SECONDS = 10;
enum { FULL_COLUMNS = 115 }; /* what a bar with every label takes */

typedef struct Console {
    int64_t every, smoothing;
    const ThHost *host;
    int64_t total_steps, shown_steps; /* the second by earlier processes */
    bool is_terminal;
    double steps;                             /* that this process has seen */
    double loss_sum, loss_count;              /* over the whole run */
    double loss, step_seconds, samples, wait; /* smoothed; the last two are for one step */
    double elapsed, shown_at, epoch_shown_at;
} Console;

static const ThOption options[] = {
    TH_INT(Console, every, TH_UNSET, "Steps between reports; by default they go by the clock",
           .range = TH_POSITIVE),
    TH_INT(Console, smoothing, 20, "About how many steps the smoothed figures span",
           .range = TH_POSITIVE),
};

typedef struct Line {
    char text[512];
    size_t length;
} Line;

TH_PRINTF(2, 3) static void append(Line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + line->length, sizeof line->text - line->length, format, arguments);
    va_end(arguments);
    line->length = strlen(line->text);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Console *console = self;
    (void)error;
    console->host = host;
    console->is_terminal = isatty(STDERR_FILENO);
    return TH_OK;
}

/* The mean loss is that of the whole run, so it reads all of it. */
static ThStatus open_run(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Console *console = self;
    (void)error;
    console->total_steps = run->total_steps;
    console->shown_steps = run->is_replay ? 0 : run->steps_done;
    *last_step = 0;
    return TH_OK;
}

static void absorb(Console *console, const ThRecord *record) {
    double loss = th_record_value(record, "loss"), elapsed = th_record_value(record, "elapsed");
    double speed = th_record_value(record, "samples_per_second");
    if (console->steps == 0 && record->step > 1) /* a resumed run's clock does not start at 0 */
        console->elapsed = console->shown_at = console->epoch_shown_at = elapsed - 1e-6;
    double seconds = elapsed - console->elapsed;
    double share = 1 / fmin(++console->steps, (double)console->smoothing);
    console->loss += share * (loss - console->loss);
    console->step_seconds += share * (seconds - console->step_seconds);
    console->samples += share * (speed * seconds - console->samples);
    console->wait += share * (th_record_value(record, "data_wait") * seconds - console->wait);
    console->elapsed = elapsed;
}

static void append_duration(Line *line, double seconds) {
    long long whole = llround(seconds);
    if (whole >= 3600)
        append(line, "%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60, whole % 60);
    else
        append(line, "%lld:%02lld", whole / 60, whole % 60);
}

/* Those of training or of validation. */
static void append_figures(Line *line, const ThRecord *record, bool of_validation) {
    for (const ThScalar *scalar = record->scalars + record->host_count;
         scalar < record->scalars + record->count; scalar++)
        if (scalar->present && !strncmp(scalar->name, "val_", 4) == of_validation)
            append(line, "  %s %.4g", scalar->name, scalar->value);
}

static Line describe_step(const Console *console, const ThRecord *record) {
    Line line = {0};
    double seconds = fmax(console->step_seconds, 1e-9);
    append(&line, "%lld/%lld  ", (long long)record->step, (long long)console->total_steps);
    append_duration(&line, (double)(console->total_steps - record->step) * seconds);
    append(&line, " left  loss %.4g (avg %.4g)  lr %.3g  norm %.3g  %.*f samples/s  data %.0f%%",
           console->loss, console->loss_sum / console->loss_count, th_record_value(record, "lr"),
           th_record_value(record, "grad_norm"), console->samples < 100 * seconds,
           console->samples / seconds, 100 * console->wait / seconds);
    append_figures(&line, record, false);
    return line;
}

/* The same figures for a terminal of 80 columns. */
static Line describe_step_briefly(const Console *console, const ThRecord *record) {
    Line line = {0};
    double seconds = fmax(console->step_seconds, 1e-9);
    append(&line, "%lld/%lld ", (long long)record->step, (long long)console->total_steps);
    append_duration(&line, (double)(console->total_steps - record->step) * seconds);
    append(&line, " loss %.3g (%.3g) lr %.2g norm %.2g %.*f/s data %.0f%%", console->loss,
           console->loss_sum / console->loss_count, th_record_value(record, "lr"),
           th_record_value(record, "grad_norm"), console->samples < 10 * seconds,
           console->samples / seconds, 100 * console->wait / seconds);
    return line;
}

/* Fitted to the terminal's width, since a line that wraps cannot be replaced. */
static void show_bar(const Console *console, const ThRecord *record) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = window.ws_col ? window.ws_col - 1 : 119;
    Line figures = columns < FULL_COLUMNS ? describe_step_briefly(console, record)
                                          : describe_step(console, record);
    int64_t width = columns < FULL_COLUMNS ? 5 + th_max_int(columns - 90, 0)
                                           : th_min_int(10 + (columns - FULL_COLUMNS) / 4, 30);
    int64_t length = th_max_int(columns - width - 3, 0);
    while (length > 0 && length < (int64_t)figures.length && figures.text[length] != ' ')
        length--; /* half a number would mislead */
    int64_t filled = width * record->step / console->total_steps;
    Line bar = {0};
    for (int64_t i = 0; i < width; i++)
        append(&bar, i < filled ? "#" : "-");
    th_message(console->host, TH_PROGRESS, "[%s] %.*s", bar.text, (int)length, figures.text);
}

static void log_step(Console *console, const ThRecord *record) {
    absorb(console, record);
    Line validation = {0};
    append_figures(&validation, record, true);
    if (validation.length)
        th_message(console->host, TH_INFO, "validation at step %lld:%s", (long long)record->step,
                   validation.text + 1);
    double pause = console->is_terminal ? BAR_SECONDS : LINE_SECONDS;
    bool is_due = console->every == TH_UNSET_INT ? console->elapsed - console->shown_at >= pause
                                                 : record->step % console->every == 0;
    if (!is_due && console->steps > 1 && record->step < console->total_steps)
        return;
    console->shown_at = console->elapsed;
    if (console->is_terminal)
        show_bar(console, record);
    else
        th_message(console->host, TH_INFO, "step %s", describe_step(console, record).text);
}

/* A small dataset may have many epochs a second; epochs.csv has them all. */
static void log_epoch(Console *console, const ThRecord *record) {
    if (console->elapsed - console->epoch_shown_at < LINE_SECONDS &&
        record->step < console->total_steps)
        return;
    console->epoch_shown_at = console->elapsed;
    Line line = {0};
    append(&line, "epoch %.0f at ", th_record_value(record, "epoch"));
    append_duration(&line, console->elapsed);
    append(&line, "  mean loss %.4g  norm %.3g", th_record_value(record, "loss"),
           th_record_value(record, "grad_norm"));
    append_figures(&line, record, false);
    th_message(console->host, TH_INFO, "%s", line.text);
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    Console *console = self;
    (void)error;
    console->loss_sum += th_record_value(record, "loss");
    console->loss_count++;
    if (record->step <= console->shown_steps)
        return TH_OK;
    log_step(console, record);
    ThRecord epoch = th_record_epoch(record);
    if (epoch.scalars)
        log_epoch(console, &epoch);
    return TH_OK;
}

TH_LOGGER_PLUGIN("console", Console, options, .summary = "Shows progress on standard error",
                 .start = start, .open = open_run, .log = log_record)
