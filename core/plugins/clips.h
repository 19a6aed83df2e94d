/* Writing pictures and clips, through the media plugin. */
#ifndef CORE_PLUGINS_CLIPS_H
#define CORE_PLUGINS_CLIPS_H

#include "plugins/instance.h"

bool clips_can_be_written(const Host *host);
/* `frames` is uint8 [frames, height, width, 3]; the path's ending chooses the format. */
ThStatus clip_write(Host *host, const char *path, const ThArray *frames, double frames_per_second,
                    ThError *error);

#endif
