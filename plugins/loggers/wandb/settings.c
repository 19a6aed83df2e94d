#include "settings.h"

#include <stdlib.h>
#include <strings.h>

enum { LONGEST_NAME = 128, LONGEST_TAG = 64 };

const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static int64_t character_count(const char *text) {
    int64_t count = 0;
    for (; *text; text++)
        count += (*text & 0xC0) != 0x80;
    return count;
}

/* With `forbidden`, the text is a name that becomes part of addresses. */
static ThStatus complete_text(const char **text, const char *key, const char *variable_name,
                              const char *forbidden, ThError *error) {
    const char *source = *text ? key : variable_name;
    if (!*text)
        *text = variable(variable_name);
    if (!*text || !forbidden)
        return TH_OK;
    if (!(*text)[strspn(*text, ". ")] || character_count(*text) > LONGEST_NAME ||
        strpbrk(*text, forbidden))
        return th_refuse(error,
                         "%s is \"%s\", but must be a name of up to %d characters without %s",
                         source, *text, LONGEST_NAME, forbidden);
    return TH_OK;
}

static ThStatus split_tags(Settings *settings, const char *text, ThError *error) {
    settings->tag_text = strdup(text);
    settings->tag_list = (const char **)calloc(strlen(text), sizeof *settings->tag_list);
    if (!settings->tag_text || !settings->tag_list)
        return th_out_of_memory(error);
    settings->tags.items = settings->tag_list;
    for (char *rest = settings->tag_text, *tag; (tag = strsep(&rest, ","));) {
        tag += strspn(tag, " ");
        for (size_t length = strlen(tag); length && tag[length - 1] == ' ';)
            tag[--length] = '\0';
        if (tag[0])
            settings->tag_list[settings->tags.count++] = tag;
    }
    return TH_OK;
}

static ThStatus complete_tags(Settings *settings, ThError *error) {
    const char *text = settings->tags.count ? NULL : variable("WANDB_TAGS");
    if (text)
        TH_TRY(split_tags(settings, text, error));
    for (int64_t i = 0; i < settings->tags.count; i++) {
        const char *tag = settings->tags.items[i];
        if (!tag[0] || character_count(tag) > LONGEST_TAG)
            return th_refuse(error, "%s has \"%s\", but a tag must have 1 to %d characters",
                             text ? "WANDB_TAGS" : "tags", tag, LONGEST_TAG);
    }
    return TH_OK;
}

typedef struct Word {
    const char *text;
    int64_t meaning;
} Word;

/* The first word is the default, and one without text ends the list. */
static ThStatus choose(const char *variable_name, const Word *words, const char *advice,
                       int64_t *meaning, ThError *error) {
    const char *text = variable(variable_name);
    while (text && words->text && strcasecmp(words->text, text) != 0)
        words++;
    if (!words->text)
        return th_refuse(error, "%s is \"%s\", but must be %s", variable_name, text, advice);
    *meaning = words->meaning;
    return TH_OK;
}

ThStatus settings_complete(Settings *settings, ThError *error) {
    static const Word modes[] = {{"online", MODE_ONLINE},     {"run", MODE_ONLINE},
                                 {"offline", MODE_OFFLINE},   {"dryrun", MODE_OFFLINE},
                                 {"disabled", MODE_DISABLED}, {NULL, 0}};
    static const Word resumes[] = {{"allow", RESUME_ALLOW},
                                   {"auto", RESUME_ALLOW},
                                   {"must", RESUME_MUST},
                                   {"never", RESUME_NEVER},
                                   {NULL, 0}};
    TH_TRY(complete_text(&settings->project, "project", "WANDB_PROJECT", "/\\#?%:", error));
    TH_TRY(complete_text(&settings->entity, "entity", "WANDB_ENTITY", "/\\#?%:", error));
    TH_TRY(complete_text(&settings->id, "id", "WANDB_RUN_ID", ":;,#?/'", error));
    TH_TRY(complete_text(&settings->name, "name", "WANDB_NAME", NULL, error));
    TH_TRY(complete_text(&settings->group, "group", "WANDB_RUN_GROUP", NULL, error));
    TH_TRY(complete_text(&settings->job_type, "job_type", "WANDB_JOB_TYPE", NULL, error));
    TH_TRY(complete_text(&settings->notes, "notes", "WANDB_NOTES", NULL, error));
    TH_TRY(complete_tags(settings, error));
    TH_TRY(choose("WANDB_RESUME", resumes, "allow, must or never", &settings->resume, error));
    settings->chosen_mode = settings->mode;
    if (settings->mode != MODE_AUTO)
        return TH_OK;
    return choose("WANDB_MODE", modes, "online, offline or disabled", &settings->chosen_mode,
                  error);
}

void settings_free(Settings *settings) {
    free(settings->tag_text);
    free((void *)settings->tag_list);
}
