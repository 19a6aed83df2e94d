/* The folder that `trainhost new` makes, from the files of sdk/templates. */
#ifndef CORE_SCAFFOLD_SCAFFOLD_H
#define CORE_SCAFFOLD_SCAFFOLD_H

#include <trainhost/plugin.h>

typedef struct Template {
    const char *kind;        /* as it is typed */
    const char *placeholder; /* stands for the plugin's name in `source` */
    const unsigned char *source, *config;
} Template;

/* The build writes these. The list ends with a zeroed entry. */
extern const Template templates[];
extern const unsigned char template_build_file[];

ThStatus scaffold_find(const char *kind, const Template **template, ThError *error);
/* Makes the folder `name` in the working directory. On failure nothing has changed. */
ThStatus scaffold_write(const Template *template, const char *name, ThError *error);

#endif
