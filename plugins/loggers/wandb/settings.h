/* The logger's options. The server and the key are not among them: a config gets passed around, so
 * it must neither hold the key nor be able to send it elsewhere. */
#ifndef WANDB_SETTINGS_H
#define WANDB_SETTINGS_H

#include <trainhost/options.h>

enum { MODE_AUTO, MODE_ONLINE, MODE_OFFLINE, MODE_DISABLED };
enum { RESUME_ALLOW, RESUME_MUST, RESUME_NEVER };

typedef struct Settings {
    const char *project, *entity, *name, *id, *group, *job_type, *notes;
    ThStrings tags;
    int64_t mode, every;
    double send_seconds, retry_seconds, timeout_seconds;

    /* What the environment means for this start alone; config.json does not record it. */
    int64_t chosen_mode, resume;
    char *tag_text;
    const char **tag_list;
} Settings;

/* Fills what was left out from the WANDB_* variables, and refuses what the service would. */
ThStatus settings_complete(Settings *settings, ThError *error);
void settings_free(Settings *settings);

/* NULL if the variable is empty or not set. */
const char *variable(const char *name);

#endif
