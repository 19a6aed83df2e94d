#include "plugins/clips.h"

#define MEDIA_PLUGIN "ffmpeg"

/* One that --plugin has loaded wins. */
static const char *media_plugin(const Host *host) {
    const Plugin *loaded = registry_first_of_kind(&host->registry, TH_KIND_MEDIA);
    return loaded ? loaded->name : MEDIA_PLUGIN;
}

bool clips_can_be_written(const Host *host) {
    return registry_has(&host->registry, media_plugin(host));
}

ThStatus clip_write(Host *host, const char *path, const ThArray *frames, double frames_per_second,
                    ThError *error) {
    if (!clips_can_be_written(host))
        return th_refuse(error,
                         "cannot write %s: this build has no " MEDIA_PLUGIN ".so; install "
                         "FFmpeg's development libraries and build again",
                         path);
    Instance media;
    ThStatus status =
        instance_start_named(&media, host, TH_KIND_MEDIA, media_plugin(host), NULL, error);
    if (status == TH_OK)
        status = media.plugin->media.write_clip(media.self, path, frames, frames_per_second, error);
    instance_stop(&media);
    return status;
}
