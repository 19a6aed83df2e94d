#include "report/report.h"

#include "cli/command.h"

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    (void)host;
    int64_t count = arguments->inputs.count;
    if (!count)
        return th_refuse(error, "report takes a run's folder, or several to compare");
    const char *given = argument(arguments, "--out");
    Path folder = path_absolute(NULL, given        ? given
                                      : count == 1 ? arguments->inputs.items[0]
                                                   : ".");
    Path path = path_is_folder(folder.text) ? path_format("%s/" REPORT_NAME, folder.text) : folder;
    History *histories = NEW(History, count);
    ThStatus status = histories ? TH_OK : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < count; i++)
        status = history_open(&histories[i], path_absolute(NULL, arguments->inputs.items[i]).text,
                              error);
    if (status == TH_OK)
        status =
            th_within("--out", folder_check_writable(path_folder(path.text).text, error), error);
    if (status == TH_OK)
        status = folder_make(path_folder(path.text).text, error);
    if (status == TH_OK)
        status = report_write(path.text, histories, count, error);
    if (status == TH_OK)
        puts(path.text);
    for (int64_t i = 0; histories && i < count; i++)
        history_close(&histories[i]);
    memory_free(histories);
    return status;
}

const Command report_command = {
    .name = "report",
    .summary = "Writes one HTML page about a run, or one that compares several",
    .inputs = "DIR...",
    .example = "report runs/small runs/large --out sizes.html",
    .flags = (const Flag[]){{"--out", "FILE",
                             "By default " REPORT_NAME " in the run's folder, or for several here"},
                            {0}},
    .run = run,
};
